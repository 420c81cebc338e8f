"""Pictures of values and their intervals."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lstd._extras import require
from lstd.features import BoxMap, FeatureMap, OneHot

if TYPE_CHECKING:
    from lstd.evaluation._result import Evaluation

_CURVE_POINTS, _MAP_POINTS = 300, 60
_MOST_LABELS = 40
_EXTENT_ROWS = 1000


def extent_of(observations: NDArray[Any]) -> NDArray[Any] | None:
    """The least, median and greatest of each entry, in an even sample of numeric observations."""
    if observations.dtype.kind not in "biuf":
        return None
    sample = np.sort(observations[:: 1 + len(observations) // _EXTENT_ROWS], axis=0)
    return sample[[0, len(sample) // 2, -1]]


def plot_values(
    fit: "Evaluation", extent: NDArray[Any] | None, ax: Any, level: float, dims: Any
) -> Any:
    if isinstance(fit.features, OneHot):
        states = np.arange(fit.features.n_features)
        ax = plot_points(states.tolist(), fit.predict(states), *fit.interval(states, level), ax=ax)
        ax.set(xlabel="state", ylabel=f"value, with {100 * level:g}% interval")
        return ax

    dims, grids, obs = _slice_through_observations(fit.features, extent, dims)
    values, (low, high) = fit.predict(obs), fit.interval(obs, level)
    known = np.isfinite(high)
    shown = np.ma.masked_where(~known if known.any() else False, values)
    ax = _axes(ax)
    ax.set_xlabel(f"observation[{dims[0]}]" if fit.features.obs_shape else "observation")
    if len(dims) == 1:
        (line,) = ax.plot(grids[0], shown, label="value")
        band = {"color": line.get_color(), "alpha": 0.25, "linewidth": 0}
        ax.fill_between(grids[0], low, high, known, label=f"{100 * level:g}% interval", **band)
        ax.set_ylabel("value")
        ax.legend()
    else:
        mesh = ax.pcolormesh(*grids, shown.reshape(len(grids[1]), -1), shading="nearest")
        ax.figure.colorbar(mesh, ax=ax, label="value")
        ax.set_ylabel(f"observation[{dims[1]}]")
    if not known.any():
        ax.set_title("Too little data: every interval is infinite")
    return ax


def plot_points(
    labels: Sequence[object], values: ArrayLike, low: ArrayLike, high: ArrayLike, ax: Any = None
) -> Any:
    """Labelled points with error bars. An infinite interval is a dotted line from edge to edge."""
    ax = _axes(ax)
    values, low, high = map(np.asarray, (values, low, high))
    positions, known = np.arange(len(values)), np.isfinite(low) & np.isfinite(high)
    bars = [(values - low)[known], (high - values)[known]]
    ax.errorbar(positions[known], values[known], bars, fmt="o", markersize=4, capsize=3)
    if not known.all():
        ax.plot(
            positions[~known], values[~known], "o", color="gray", markersize=4, fillstyle="none"
        )
        style = {"color": "gray", "linestyle": ":", "linewidth": 1, "label": "too little data"}
        ax.vlines(positions[~known], 0, 1, transform=ax.get_xaxis_transform(), **style)
        ax.legend()
    ticks = positions[:: 1 + len(positions) // (_MOST_LABELS + 1)]
    names = [str(labels[tick]) for tick in ticks]
    slant = {"rotation": 45, "ha": "right"} if sum(map(len, names)) > 45 else {}
    ax.set_xticks(ticks, names, parse_math=False, usetex=False, **slant)
    return ax


def _axes(ax: Any) -> Any:
    return ax or require("matplotlib.pyplot", "plot").subplots(layout="constrained")[1]


def _slice_through_observations(
    features: FeatureMap, extent: NDArray[Any] | None, dims: Any
) -> tuple[list[int], list[NDArray[Any]], NDArray[Any]]:
    """The dimensions drawn, the grid along each, and the observations at the grid's points."""
    if extent is None:
        raise ValueError("plot needs numeric observations, and this result has none")
    low, middle, high = extent.reshape(3, -1)
    if isinstance(features, BoxMap):
        low, high, middle = features.low.ravel(), features.high.ravel(), middle.astype(float)
    if dims is None:
        dims = np.flatnonzero(low != high)[:2] if (low != high).any() else 0
    dims = np.ravel(dims).tolist()
    if len(dims) not in (1, 2) or len(set(dims) & set(range(len(low)))) != len(dims):
        raise ValueError(f"dims must be one or two of the dimensions 0 to {len(low) - 1}")
    count = _CURVE_POINTS if len(dims) == 1 else _MAP_POINTS
    # A map of the user's gets the dtype it was fitted on, which may be integer states.
    grids = [np.unique(np.linspace(low[d], high[d], count).astype(middle.dtype)) for d in dims]
    points = np.stack([axis.ravel() for axis in np.meshgrid(*grids)], axis=1)
    obs = np.tile(middle, (len(points), 1))
    obs[:, dims] = points
    return dims, grids, obs.reshape(-1, *extent.shape[1:])
