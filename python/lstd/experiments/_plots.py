"""The experiments' figures."""

from __future__ import annotations

import itertools
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from lstd._extras import require
from lstd._types import METHODS, Floats

if TYPE_CHECKING:
    from matplotlib.figure import Figure

    from lstd.experiments._sweep import Sweep

_TITLES = {"boyan": "Boyan's", "uncorrected": "Uncorrected", "mixed": "Mixed"}
# Boyan's errors reach many powers of ten, which would flatten every other curve.
_HIGHEST_ERROR = 5.0


def plot_sweep(result: Sweep, figure: Figure | None) -> Figure:
    figure = _sized(figure, 3.0 * len(result.methods) + 3.8, 3.2)
    *panels, curves = figure.subplots(1, len(result.methods) + 1)
    for ax, method, mse in zip(panels, result.methods, result.mse, strict=True):
        _error_by_ridge(ax, mse, result.lams, result.ridges, lowest=result.mse.min(), marker=".")
        ax.set(title=_TITLES[method], xlabel="ridge")
        row, column = np.unravel_index(mse.argmin(), mse.shape)
        label = f"{_TITLES[method]}: λ {result.lams[row]:g}, ridge {result.ridges[column]:.3g}"
        curve = result.curves[result.methods.index(method), row, column]
        curves.loglog(result.steps, curve, label=label)
    panels[0].set_ylabel("mean relative error")
    _lam_colorbar(figure, panels, result.lams)
    curves.set(title="At the best setting", xlabel="rows", ylabel="relative error")
    curves.legend(fontsize="x-small")
    return figure


def plot_osogami(
    mse: dict[str, dict[str, Floats]], lams: Floats, ridges: Floats, figure: Figure | None
) -> Figure:
    figure = _sized(figure, 6.6 * len(mse) + 0.8, 6.4)
    blocks = figure.subfigures(1, len(mse), squeeze=False)[0]
    for block, (features, panels) in zip(blocks, mse.items(), strict=True):
        grid = block.subplots(len(panels), len(METHODS), sharex=True, sharey="row")
        for axes, (process, draws) in zip(grid, panels.items(), strict=True):
            medians = np.median(draws, axis=0)
            for ax, method in zip(axes, ("uncorrected", "mixed", "boyan"), strict=True):
                _error_by_ridge(ax, medians[METHODS.index(method)], lams, ridges, medians.min())
                ax.set(title=_TITLES[method] if process == "small" else None, xlabel="ridge α")
                ax.label_outer()
            axes[0].set_ylabel(f"{process}\nmean relative error")
        block.suptitle(f"{features.capitalize()} features (median over draws: {len(draws)})")
    _lam_colorbar(block, grid, lams)
    return figure


class Panel(NamedTuple):
    title: str
    x_label: str
    positions: Any
    errors: dict[str, Floats]  # of each learner, and infinite where it diverged


def plot_learners(panels: list[list[Panel]], figure: Figure | None) -> Figure:
    figure = _sized(figure, 11.0, 5.8)
    grid = figure.subplots(len(panels), len(panels[0]), squeeze=False)
    for ax, panel in zip(grid.flat, itertools.chain(*panels), strict=True):
        for (name, errors), marker in zip(panel.errors.items(), "o+s^", strict=True):
            (line,) = ax.loglog(panel.positions, errors, marker=marker, markersize=4, label=name)
            diverged = np.asarray(panel.positions)[np.isinf(errors)]
            at_top = {"transform": ax.get_xaxis_transform(), "color": line.get_color()}
            ax.plot(diverged, np.full(len(diverged), 0.96), "x", **at_top)
        ax.set(title=panel.title, xlabel=panel.x_label)
    grid[0, 0].plot([], [], "kx", label="diverged")
    figure.legend(*grid[0, 0].get_legend_handles_labels(), loc="outside lower center", ncols=5)
    return figure


def _sized(figure: Figure | None, width: float, height: float) -> Figure:
    figure = figure or require("matplotlib.pyplot", "plot").figure(layout="constrained")
    figure.set_size_inches(width, height)
    return figure


def _error_by_ridge(
    ax: Any, mse: Floats, lams: Floats, ridges: Floats, lowest: float, marker: str = ""
) -> None:
    order = np.argsort(ridges)
    for color, errors in zip(_rainbow(len(lams)).colors, mse[np.argsort(lams)], strict=True):
        ax.plot(ridges[order], errors[order], color=color, linewidth=1, marker=marker)
    if ridges.min() > 0:
        ax.set_xscale("log", base=2)
    else:
        ax.set_xscale("symlog", linthresh=ridges[ridges > 0].min(initial=1.0))
    ax.set_yscale("log")
    if 0 < lowest < _HIGHEST_ERROR / 2:
        ax.set_ylim(0.8 * lowest, _HIGHEST_ERROR)
        ticker = require("matplotlib.ticker", "plot")
        ax.yaxis.set_major_locator(ticker.LogLocator(subs=(1, 2, 5) if lowest > 0.01 else (1,)))
        ax.yaxis.set_major_formatter("{x:g}")
        ax.yaxis.set_minor_formatter("")


def _rainbow(count: int) -> Any:
    """A colour for each λ by its rank, since grids crowd towards 1."""
    matplotlib = require("matplotlib", "plot")
    return matplotlib.colors.ListedColormap(
        matplotlib.colormaps["rainbow"](np.linspace(0, 1, count))
    )


def _lam_colorbar(figure: Any, axes: Any, lams: Floats) -> None:
    scale = require("matplotlib.cm", "plot").ScalarMappable(cmap=_rainbow(len(lams)))
    scale.set_clim(-0.5, len(lams) - 0.5)
    shown = np.unique(np.linspace(0, len(lams) - 1, 10).round().astype(int))
    bar = figure.colorbar(scale, ax=axes, label="λ", aspect=35)
    bar.set_ticks(shown, labels=[f"{lam:g}" for lam in np.sort(lams)[shown]])
