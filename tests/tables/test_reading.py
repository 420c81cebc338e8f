"""Files as people save them give the clean file's result, or an error that points at the cause."""

import functools
import gzip
import pathlib
import re

import fleet
import numpy as np
import pandas as pd
import polars as pl
import pytest

import lstd

CLEAN = fleet.PATH.read_text()
LINES = CLEAN.splitlines(keepends=True)


def estimates(log, columns=fleet.BY_STATE, **more):
    return np.array(lstd.tables.fit(log, **columns, **fleet.SETTINGS, **more).estimates())


@functools.cache
def clean(kind="state"):
    return estimates(fleet.PATH, fleet.BY_STATE if kind == "state" else fleet.BY_FEATURES)


def saved(text, name="log.csv"):
    pathlib.Path(name).parent.mkdir(parents=True, exist_ok=True)
    pathlib.Path(name).write_bytes(text.encode())
    return name


def with_times(style, day=15):
    log = fleet.frame()
    times = pd.to_datetime(log.month) + pd.Timedelta(days=day - 1)
    return log.assign(month=times.map(style) if callable(style) else times.dt.strftime(style))


def with_cell(line, column, cell):
    lines = [text.rstrip("\n").split(",") for text in LINES]
    lines[line - 1][lines[0].index(column)] = cell
    return "".join(",".join(cells) + "\n" for cells in lines)


TEXTS = {
    "byte-order mark and CRLF": "\ufeff" + CLEAN.replace("\n", "\r\n"),
    "mixed line ends": "".join(s[:-1] + ["\n", "\r\n", "\r"][i % 3] for i, s in enumerate(LINES)),
    "title": 'sep=,\nProfit, by 5" machine\n"month\n,,,,,,\n\n' + CLEAN,
    "empty rows": "".join([*LINES[:5], "\n  \n,,,,,,\n", *LINES[5:], " , ,,,,,\n\n \t"]),
    "spaces": CLEAN.replace(",", " , "),
    "quotes after spaces": re.sub(r"[^,\n]+", r'"\g<0>"', CLEAN).replace(",", ", "),
    "header case": LINES[0].upper() + "".join(LINES[1:]),
    "tabs and a trailing one": CLEAN.replace(",", "\t").replace("\n", "\t\n"),
    "flags": CLEAN.replace("yes", "1.0", 9).replace("yes", "TRUE").replace(",no", ",False", 99),
    "reversed": LINES[0] + "".join(LINES[:0:-1]),
}


@pytest.mark.parametrize("text", TEXTS.values(), ids=TEXTS)
def test_saved_another_way(text):
    np.testing.assert_allclose(estimates(saved(text)), clean(), rtol=1e-9)


@pytest.mark.parametrize(
    ("separator", "marks"), [(";", {".": ",", ",": "."}), (";", {".": ",", ",": " "}), (",", {})]
)
def test_decimal_marks_and_thousands(separator, marks):
    log = fleet.frame()
    for column, style in ("profit", "{:,}"), ("vibration", "{:.2f}"):
        log[column] = log[column].map(style.format).str.translate(str.maketrans(marks))
    log.to_csv("log.csv", sep=separator, index=False)
    np.testing.assert_allclose(estimates("log.csv", fleet.BY_FEATURES), clean("features"))


@pytest.mark.parametrize(("cell", "decimal"), [("1.500", "comma"), ("1,500", "point")])
def test_numbers_that_read_both_ways(cell, decimal):
    log = saved(f"s;r\na;7\na;{cell}\n")
    fit = functools.partial(lstd.tables.fit, log, state="s", reward="r", gamma=0, lam=0)
    with pytest.raises(ValueError, match=rf"log.csv, row 3, column 'r': '{cell}'.*--decimal"):
        fit()
    assert fit(decimal=decimal).estimates().value == pytest.approx([753.5])


@pytest.mark.parametrize(
    "style",
    [
        "%d.%m.%Y",
        "%m/%d/%Y %I:%M %p",
        "%d %b %Y",
        "%B %d, %Y",
        "%d-%b-%y",
        "%Y-%m",
        "%Y/%m/%d %H:%M",
        "%Y-%m-%dT%H:%M:%S+02:00",
        lambda t: str((t.year - 2024) * 12 + t.month),  # As text, 10 would come before 2.
        lambda t: f"{(t.year - 2024) * 12 + t.month},5",
        lambda t: str(2**62 + t.year * 12 + t.month),  # As floats, these would be equal.
    ],
)
def test_times(style):
    with_times(style).sample(frac=1, random_state=0).to_csv("log.csv", index=False)
    np.testing.assert_allclose(estimates("log.csv"), clean(), rtol=1e-9)


def test_time_zones_and_afternoons_count():
    times = ["1 Mar 2025 01:00 PM", "2025-03-01 11:00", "2025-03-01T14:00:00+02:00"]
    log = {"t": times, "s": ["c", "a", "b"], "r": [1, 1, 1]}
    model = lstd.tables.fit(
        log, time="t", state="s", reward="r", episodes_end="terminated", gamma=1
    )
    assert model.estimates().value == pytest.approx([3, 2, 1])


@pytest.mark.parametrize(("style", "order"), [("%d/%m/%Y", "dmy"), ("%y-%m-%d", "ymd")])
def test_dates_that_read_both_ways(style, order):
    with_times(style, day=3).to_csv("log.csv", index=False)
    with pytest.raises(
        ValueError, match=rf"log.csv, row \d+, column 'month'.*--date-order {order}"
    ):
        estimates("log.csv")
    np.testing.assert_allclose(estimates("log.csv", date_order=order), clean())


def test_one_file_settles_the_date_order_for_all():
    early, late = with_times("%m/%d/%Y", day=3), with_times("%m/%d/%Y", day=20)
    last = fleet.frame().month == "2025-12-01"
    early[~last].to_csv("a.csv", index=False)
    late[last].to_csv("b.csv", index=False)
    np.testing.assert_allclose(estimates(["a.csv", "b.csv"]), clean())


def test_episodes_spread_over_files_of_every_format():
    log = fleet.frame().sample(frac=1, random_state=0)
    log["machine"] = log.machine.str[1:].astype(int)
    parts = [log[i::5] for i in range(5)]
    folder = pathlib.Path("it's [a] log*")
    folder.mkdir()
    (folder / "_SUCCESS").touch()
    parts[0].astype({"machine": float}).to_csv(folder / "a.CSV")
    (folder / "b.tsv.gz").write_bytes(gzip.compress(parts[1].to_csv(sep="\t").encode()))
    parts[2].to_json(folder / "c.jsonl", orient="records", lines=True)
    typed = parts[3].assign(
        month=pd.to_datetime(parts[3].month), scrapped=parts[3].scrapped == "yes"
    )
    typed.to_parquet(folder / "d.parquet")
    log[:0].to_csv(folder / "no rows.csv")
    np.testing.assert_allclose(estimates([folder, parts[4]]), estimates(log), rtol=1e-9)
    np.testing.assert_allclose(estimates(log)[0], clean()[0])


def test_ids_that_only_look_alike_are_different_episodes():
    same, different = ["7", "7.0", "\u00a07\t"], ["007", "+7", "-7", "7.00", "7a", "7A", "0", "-0"]
    ids = [*same, *different, str(2**64 + 7)]
    log = {"id": ids, "s": ["a"] * len(ids), "r": [1] * len(ids)}
    with lstd.tables.read(
        log, state="s", reward="r", episode="id", episodes_end="terminated"
    ) as read:
        assert read.n_episodes == 2 + len(different)


def test_parquet_partitioned_by_folder():
    fleet.frame().to_parquet("log", partition_cols=["month"])
    np.testing.assert_allclose(estimates("log/*/*.parquet"), clean())


@pytest.mark.parametrize(
    "load",
    [
        lambda: fleet.frame().set_index(["machine", "month"]),
        lambda: fleet.frame().astype({"condition": "category", "month": "datetime64[ns]"}),
        lambda: fleet.frame().assign(
            month=lambda log: pd.PeriodIndex(log.month, freq="M"),
            band=lambda log: pd.cut(log.profit, 3),
            profit=lambda log: log.profit.astype(object),
        ),
        lambda: pl.read_csv(fleet.PATH, try_parse_dates=True).cast({"condition": pl.Categorical}),
    ],
)
def test_frames(load):
    np.testing.assert_allclose(estimates(load()), clean())


def test_names_stay_text():
    name = "x\"); DROP TABLE t; --'"
    log = fleet.frame().rename(columns={"profit": name}).assign(CONDITION="other")
    log = log[["CONDITION", *log.columns[:-1]]]
    log.to_parquet("log.parquet")
    log.to_csv("log.csv")
    log.drop(columns="CONDITION").to_json("log.jsonl", orient="records", lines=True)
    for source in log, "log.parquet", "log.csv", "log.jsonl":
        np.testing.assert_allclose(estimates(source, fleet.BY_STATE | {"reward": name}), clean())


def test_accents_composed_or_not_are_one_state():
    text = CLEAN.replace("worn", "us\u00e9", 20).replace("worn", "use\u0301")
    np.testing.assert_allclose(estimates(saved(text)), clean())


FAULTS = {
    r"row 9, column 'profit': expected a number.*empty": with_cell(9, "profit", ""),
    r"row 9, column 'profit': expected a number.*'n/a'": with_cell(9, "profit", "n/a"),
    r"row 9, column 'profit': expected a number.*'inf'": with_cell(9, "profit", "inf"),
    r"row 12, column 'profit'": "Title\n\n"
    + with_cell(9, "profit", "?").replace("o\n", "o\n\n", 1),
    r"row 9, column 'scrapped': expected true or false.*'2'": with_cell(9, "scrapped", "2"),
    r"row 9, column 'machine'.*empty": with_cell(9, "machine", " "),
    r"row 9, column 'condition'.*empty": with_cell(9, "condition", ""),
    r"row 9, column 'month': expected a date.*'2024-02-30'": with_cell(9, "month", "2024-02-30"),
    r"'Good' \(log.csv, row 9, column 'condition'\) and 'good'": with_cell(9, "condition", "Good"),
    r"'go od' \(log.csv, row 9, .* differ only by": with_cell(9, "condition", "go od"),
    r"row 9: the header has 7 columns, but this row has 8": with_cell(9, "profit", "9,5"),
    r"row 9: the header has 7 columns, but this row has 6": with_cell(9, "profit", '"9'),
    r"row 3, column 'month'.*already has a row.*row 2": "".join([*LINES[:2], *LINES[1:]]),
    r"column 'machine'.*after it terminated \(log.csv, row 2,": with_cell(2, "scrapped", "yes"),
    r"row 1: this looks like data, but the header is below": "".join([LINES[1], LINES[0]]),
    r"log.csv has no column 'profit', only 'month'": CLEAN.replace("profit", "gain"),
    r"log.csv has 2 columns named 'profit'": CLEAN.replace("vibration", "profit"),
    r"no rows in log.csv": LINES[0],
    r"log.csv is empty": "",
}


@pytest.mark.parametrize(("message", "text"), FAULTS.items(), ids=range(len(FAULTS)))
def test_faults_are_located(message, text):
    with pytest.raises(ValueError, match=message):
        estimates(saved(text))


def test_faults_in_other_formats():
    log = fleet.frame().astype({"profit": float})
    log.loc[700, "profit"] = np.nan
    log.to_parquet("log.parquet")
    saved("\n" + log.to_json(orient="records", lines=True), "log.jsonl")
    saved('{"a": 1}\n{"a": \n', "broken.jsonl")
    saved(CLEAN, "broken.parquet")
    pathlib.Path("utf16.csv").write_text(CLEAN, encoding="utf-16")
    fleet.frame().assign(month=range(len(log))).to_csv("numbered.csv")
    for source, message in [
        (log, r"the frame, row 700 \(counting from 0\), column 'profit'"),
        ("log.parquet", r"log.parquet, row 700 \(counting from 0\), column 'profit'"),
        ("log.jsonl", "log.jsonl, row 702, column 'profit'"),
        ("broken.jsonl", "cannot read broken.jsonl"),
        (saved('[\n{"a": 1}\n]\n', "array.json"), "array.json as JSON Lines, which has one object"),
        ("broken.parquet", "cannot read broken.parquet"),
        ("utf16.csv", "utf16.csv is not UTF-8"),
        ([fleet.PATH, "numbered.csv"], "'month' holds numbers in numbered.csv but not in"),
        (["log.jsonl", "./log.jsonl"], "given twice"),
    ]:
        with pytest.raises(ValueError, match=message):
            estimates(source)


def test_too_many_states():
    log = {"s": np.arange(300_000), "r": np.zeros(300_000)}
    with pytest.raises(ValueError, match=r"column 's': too many states.*GiB of memory"):
        lstd.tables.fit(log, state="s", reward="r", gamma=0.9)


@pytest.mark.parametrize("end", ["\n", "\r\n"])
def test_a_tidy_file_is_read_in_place(end, monkeypatch):
    expected = clean()
    monkeypatch.delattr("lstd.tables._delimited.copy_rows")
    np.testing.assert_allclose(estimates(saved("\ufeff" + CLEAN.replace("\n", end))), expected)


def test_a_byte_that_is_not_utf8_far_down():
    rows = b"s,r\n" + b"a,1\n" * 20_000 + "\u00e9,1\n".encode("latin-1")
    pathlib.Path("log.csv").write_bytes(rows)
    with pytest.raises(ValueError, match=r"log\.csv is not UTF-8"):
        lstd.tables.fit("log.csv", state="s", reward="r", gamma=0.9)


@pytest.mark.parametrize("kind", ["float32", "float64"])
def test_parquet_floats_stay_beside_their_rows(kind, monkeypatch):
    """Tasks, row groups and batches all end at different rows."""
    monkeypatch.setattr("lstd.tables._table._BATCH_ROWS", 37)
    log = fleet.frame().astype({"profit": kind, "vibration": kind})
    log.to_parquet("log.parquet", row_group_size=150)
    columns = fleet.EPISODES | {"features": ["vibration", "in_repair"]}
    model = lstd.tables.fit("log.parquet", **columns, **fleet.SETTINGS)
    exact = fleet.exact_weights(log, columns, **fleet.SETTINGS)
    np.testing.assert_allclose(model.estimates().value, exact, rtol=1e-9)
    np.testing.assert_allclose(model.predict("log.parquet"), model.predict(log))

    alone = {"reward": "profit", "features": ["vibration", "profit"]}  # no column needs SQL
    np.testing.assert_allclose(estimates("log.parquet", alone), estimates(log, alone))
