"""`lstd fit` and `lstd predict`."""

import io
import json
import pathlib
import subprocess
import sys

import fleet
import numpy as np
import pandas as pd
import pytest

import lstd

FIT_STATES = ["fit", fleet.PATH, *fleet.options(**fleet.BY_STATE, **fleet.SETTINGS)]
FIT_FEATURES = ["fit", fleet.PATH, *fleet.options(**fleet.BY_FEATURES, **fleet.SETTINGS)]


def test_values_as_json_and_as_a_table(lstd_command):
    result, log = lstd_command(*FIT_STATES, "--json"), fleet.frame()
    values = pd.DataFrame(result["values"]).T
    assert (result["n_transitions"], result["lam"]) == (len(log), 0.5)
    assert values.visits.to_dict() == log.condition.value_counts().to_dict()
    np.testing.assert_allclose(values.value, fleet.exact_weights(log, fleet.BY_STATE, 0.95, 0.5))
    assert ((values.low < values.value) & (values.value < values.high)).all()
    printed = pd.read_csv(io.StringIO(lstd_command(*FIT_STATES)), sep=r"\s+", nrows=4, index_col=0)
    np.testing.assert_allclose(printed, values, rtol=1e-5)


def test_weights_and_their_predictions(lstd_command):
    weights = lstd_command(*FIT_FEATURES, "--json", "--output", "model")["weights"]
    assert list(weights) == ["intercept", "vibration", "in_repair"]
    pathlib.Path("new.csv").write_text("Stock\nIN_REPAIR;Vibration;value\nno;2,5;007\n\nyes;0;x\n")
    table = pd.read_csv(io.StringIO(lstd_command("predict", "model", "new.csv")))
    expected = np.array([[1, 2.5, 0], [1, 0, 1]]) @ [w["value"] for w in weights.values()]
    np.testing.assert_allclose(table.predicted_value, expected)
    assert table.value.tolist() == ["007", "x"]


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("out.csv", pd.read_csv),
        ("it's.tsv.gz", pd.read_table),
        ("out.parquet", pd.read_parquet),
        ("out.jsonl", lambda path: pd.read_json(path, lines=True)),
    ],
)
def test_predictions_in_each_format(lstd_command, name, read):
    values = pd.DataFrame(lstd_command(*FIT_STATES, "--json", "--output", "model")["values"]).T
    log = pd.concat([fleet.frame()] * 30, ignore_index=True)  # several batches
    log.to_parquet("new.parquet")
    lstd_command("predict", "model", "new.parquet", "--output", name)
    expected = log.join(values[["value", "low", "high"]], on="condition")
    pd.testing.assert_frame_equal(read(name), expected)


def test_labels_stay_text(lstd_command):
    labels = ["=1+1", "$\\frac$", "-5", "@a", "\x1b[31m'red"]
    pd.DataFrame({"=s": labels, "r": range(5)}).to_csv("log.csv", index=False)
    fit = ["fit", "log.csv", "--state", "=s", "--reward", "r", "--episodes-end", "terminated"]
    printed = lstd_command(*fit, "--gamma", "0", "--output", "model", "--plot", "plot.png")
    assert "\\x1b[31m" in printed
    assert pathlib.Path("plot.png").read_bytes().startswith(b"\x89PNG")
    table = pd.read_csv(io.StringIO(lstd_command("predict", "model", "log.csv")))
    assert table["'=s"].tolist() == ["'=1+1", "$\\frac$", "-5", "'@a", "\x1b[31m'red"]
    assert table.value.tolist() == pytest.approx(range(5))
    # Each state is seen once, and JSON has no infinity.
    assert lstd_command(*fit, "--gamma", "0", "--json")["values"]["@a"]["low"] is None
    lstd_command("predict", "model", "log.csv", "--output", "out.jsonl")
    first = json.loads(pathlib.Path("out.jsonl").read_text().splitlines()[0])
    assert (first["=s"], first["high"]) == ("=1+1", None)


def test_a_table_with_no_rows(lstd_command):
    lstd_command(*FIT_STATES, "--output", "model")
    pathlib.Path("new.csv").write_text("condition\n")
    assert lstd_command("predict", "model", "new.csv") == "condition,value,low,high\n"


def test_a_failure_writes_nothing(lstd_command):
    lstd_command(*FIT_STATES, "--output", "model")
    pathlib.Path("new.csv").write_text("condition\ngood\nsold\n")
    pathlib.Path("out.csv").write_text("kept")
    lstd.LSTD(1, gamma=0.9).save("estimator")
    before = {path: path.read_bytes() for path in pathlib.Path().iterdir()}
    for command, message in [
        (["predict", "model", "new.csv"], "new.csv, row 3, column 'condition'"),
        (["predict", "model", "new.csv", "--output", "out.csv"], "found 'sold'"),
        (["predict", "model", "new.csv", "--output", "out.xlsx"], "end its name in .csv"),
        (["predict", "model", "new.csv", "--output", "model"], "already an input"),
        (["predict", "estimator", "new.csv"], "knows no column names"),
        (["fit", "new.csv", *FIT_STATES[2:], "--output", "new.csv"], "already an input"),
        (["fit", "none.csv", *FIT_STATES[2:]], "there is no file none.csv"),
        ([*FIT_STATES, "--output", "new", "--plot", "nowhere/plot.png"], "there is no folder"),
        ([*FIT_STATES, "--output", "new", "--plot", "plot.doc"], "end its name in .png"),
        ([*FIT_STATES, "--output", "model", "--reward", "month"], "row 2, column 'month'"),
    ]:
        assert message in lstd_command(*command, fails=True)
    assert {path: path.read_bytes() for path in pathlib.Path().iterdir()} == before


def test_help_imports_nothing_heavy():
    command = [sys.executable, "-X", "importtime", "-m", "lstd", "fit", "--help"]
    result = subprocess.run(command, capture_output=True, text=True, check=True)
    imported = {line.split("|")[-1].strip() for line in result.stderr.splitlines()}
    assert "lstd.cli.fit" in imported
    assert not imported & {"duckdb", "pyarrow", "dask", "matplotlib", "scipy"}
