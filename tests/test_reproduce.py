import json
import sys

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal

from lstd import mrp
from lstd.cli import main
from lstd.experiments import bradtke_barto, osogami

QUICK_OSOGAMI = ["reproduce", "osogami", "--features", "non-binary", "--draws", "2", "--runs", "2"]


def strict_json(text):
    return json.loads(text, parse_constant=lambda name: pytest.fail(f"{name} is not JSON"))


@pytest.fixture
def short_runs(monkeypatch):
    """Bradtke and Barto's study, cut down to short runs on its small chain."""
    monkeypatch.setattr(bradtke_barto, "N_STATES", (5,))
    monkeypatch.setattr(bradtke_barto, "STEPS", np.array([10, 100, 1000]))


def test_osogami_boyan_is_level_at_its_best_and_far_worse_at_its_worst():
    result = osogami.reproduce("non-binary", n_draws=3)
    for mse in result.mse["non-binary"].values():
        boyan, uncorrected, _ = mse.min(axis=(2, 3)).T
        assert np.median(boyan / uncorrected) == pytest.approx(1, abs=0.1)
        boyan, uncorrected, mixed = mse.max(axis=(2, 3)).T
        assert (boyan > 100 * uncorrected).all()
        assert (boyan >= mixed).all()
        assert_allclose(mse[:, 2, 0], mse[:, 0, 0])  # Mixed(0) is Boyan's
        assert_allclose(mse[:, 2, -1], mse[:, 1, -1])  # Mixed(1) is Uncorrected


def test_osogami_json_has_every_panel_of_the_papers_grid(capsys):
    assert main(["reproduce", "osogami", "--draws", "1", "--runs", "1", "--json"]) == 0
    output = strict_json(capsys.readouterr().out)
    assert_allclose(output["lam"], [*np.arange(9) / 10, *np.arange(90, 101) / 100])
    assert_array_equal(np.log2(output["ridge"]), np.arange(-8, 9))
    assert list(output["mse"]) == ["tabular", "binary", "non-binary"]
    for panels in output["mse"].values():
        assert list(panels) == ["small", "large", "deterministic"]
        for methods in panels.values():
            assert list(methods) == ["boyan", "uncorrected", "mixed"]
            assert np.shape(list(methods.values())) == (3, 20, 17)
    alone = osogami.reproduce("binary", n_draws=1, n_runs=1).mse["binary"]["large"]
    assert_array_equal(output["mse"]["binary"]["large"]["mixed"], alone[0, 2])


def test_osogami_prints_the_spread_and_plots(capsys, tmp_path):
    assert main([*QUICK_OSOGAMI, "--seed", "5", "--plot", str(tmp_path / "figure.png")]) == 0
    mse = osogami.reproduce("non-binary", n_draws=2, n_runs=2, seed=5).mse["non-binary"]["small"]
    least, most = sorted(mse[:, 1].min(axis=(1, 2)))
    assert f"({least:.3g} to {most:.3g})" in capsys.readouterr().out
    assert (tmp_path / "figure.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.usefixtures("short_runs")
def test_bradtke_barto_findings(capsys, tmp_path):
    arguments = ["--draws", "1", "--runs", "10", "--json", "--plot", str(tmp_path / "figure.svg")]
    assert main(["reproduce", "bradtke-barto", *arguments]) == 0
    learners = strict_json(capsys.readouterr().out)["chains"]["5"]
    rlstd, td, ntd = (
        {field: draws[0] for field, draws in learners[name].items()}
        for name in ("RLSTD", "TD(λ)", "NTD(λ)")
    )
    for rival in (td, ntd):
        assert rlstd["error"][-1] < rival["error"][-1] < 1
        assert rlstd["variance"][-1] < rival["variance"][-1]
        assert rival["by_initial_error"][-1] > 10 * rival["error"][-1]
        assert rival["dependent_drift"] < 1e-10
    unchanged = [*rlstd["by_initial_error"], *rlstd["by_scale"], rlstd["dependent_error"]]
    assert_allclose(unchanged, rlstd["error"][-1], rtol=1e-4)
    assert_allclose(ntd["by_scale"], ntd["error"][-1], rtol=1e-4)
    assert td["by_scale"][-1] is None  # diverged
    assert "<svg" in (tmp_path / "figure.svg").read_text(encoding="utf-8")


@pytest.mark.usefixtures("short_runs")
def test_bradtke_barto_prints_its_figures():
    result = bradtke_barto.reproduce("binary", n_draws=1, n_runs=2)
    assert f"{result.scores[5]['NTD(λ)'][0].error[-1]:.3g} (" in repr(result)


def test_td_step_sizes_follow_the_visits_to_each_state():
    # With steps of 1/n at each state and no future to bootstrap from, TD is the running mean.
    sample = mrp.random(3, noise=1.0, seed=0).sample(40, seed=0)
    x = np.eye(3)[sample.state]
    run = bradtke_barto.Run(x, sample.reward, 0 * x, bradtke_barto._earlier_visits(sample.state))
    weights = bradtke_barto.TD("accumulating", 0.0, 1.0, 1.0).weights(run, [7, 40], None)
    assert_allclose(weights[-1], sample.reward @ x / x.sum(axis=0))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--draws", "0"], "n_draws must be at least 1"),
        (["--seed", "-1"], "seed must be at least 0"),
        (["--plot", "missing/figure.png"], "there is no folder"),
        (["--plot", "figure.txt"], "end its name in .png"),
    ],
)
@pytest.mark.parametrize("paper", ["osogami", "bradtke-barto"])
def test_bad_options_are_refused_before_any_work(
    paper, arguments, message, capsys, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.delattr(mrp, "random")
    assert main(["reproduce", paper, *arguments]) == 1
    assert message in capsys.readouterr().err
    assert not list(tmp_path.iterdir())


def test_only_the_plot_needs_an_extra(capsys, monkeypatch, tmp_path):
    for module in ("matplotlib", "matplotlib.figure", "tqdm"):
        monkeypatch.setitem(sys.modules, module, None)
    assert main(QUICK_OSOGAMI) == 0
    assert main([*QUICK_OSOGAMI, "--plot", str(tmp_path / "figure.png")]) == 1
    assert "'plot' extra" in capsys.readouterr().err
