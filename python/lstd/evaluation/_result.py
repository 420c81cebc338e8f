"""What `evaluate` returns."""

import dataclasses
import math
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lstd import _maps
from lstd._archive import Archive
from lstd._ridge import Ridge
from lstd._types import Floats, Path
from lstd.evaluation import plots
from lstd.evaluation.blocks import N_BLOCKS
from lstd.evaluation.chunks import chunk_rows
from lstd.evaluation.passes import Scores, Sums
from lstd.evaluation.solution import Solution
from lstd.evaluation.uncertainty import Uncertainty
from lstd.features import FeatureMap, Features, OneHot
from lstd.features.batches import map_observations

_STATES_SHOWN = 20
_SETTINGS = "gamma", "lam", "n_transitions", "n_blocks", "return_rmse", "r_squared"


@dataclasses.dataclass(eq=False, repr=False)
class Evaluation:
    """A fitted value function, with intervals.

    Attributes:
        lam, ridge: the settings used, which for "auto" are the ones chosen.
        n_blocks: how many blocks of rows the intervals come from.
        return_rmse: the root mean square of return - value over the rows. It holds both the
            returns' own noise and what the features miss, which the intervals leave out.
        r_squared: the share of the returns' variance that the values explain.
    """

    features: FeatureMap
    weights: Floats
    gamma: float
    lam: float
    ridge: Ridge
    n_transitions: int
    n_blocks: int
    return_rmse: float
    r_squared: float
    _uncertainty: Uncertainty
    _extent: NDArray[Any] | None = None

    @classmethod
    def from_passes(
        cls,
        features: FeatureMap,
        sums: Sums,
        solution: Solution,
        scores: Scores,
        *,
        gamma: float,
        lam: float,
        ridge: Ridge,
    ) -> "Evaluation":
        mean, mean_square, missed = scores.return_sums / sums.rows.sum()
        missed, variance, rounding = max(missed, 0), mean_square - mean**2, 1e-12 * mean_square
        return cls(
            features,
            solution.weights,
            float(gamma),
            lam,
            ridge,
            n_transitions=int(sums.rows.sum()),
            n_blocks=int(np.count_nonzero(sums.rows)),
            return_rmse=math.sqrt(missed),
            r_squared=float(1 - missed / variance if variance > rounding else missed <= rounding),
            _uncertainty=Uncertainty.from_passes(sums, solution, scores),
        )

    def predict(self, obs: ArrayLike) -> Any:
        """The value of one observation, or an array of values for a batch."""
        step = chunk_rows(len(self.weights))
        values = map_observations(self.features, obs, lambda x: x @ self.weights, step)
        return values if values.ndim else float(values)

    def interval(self, obs: ArrayLike, level: float = 0.95) -> tuple[Any, Any]:
        """`(low, high)` around the value that endless data would give with these features and λ.

        The bounds are infinite for a value that rests on fewer than two blocks of rows. A ridge
        does not narrow them: it moves the prediction, and they stretch to include it.
        """
        if not 0 < level < 1:
            raise ValueError(f"level must be between 0 and 1, such as 0.95, not {level}")

        def bounds(x: Features) -> Floats:
            (low, high), values = self._uncertainty.interval(x, level), x @ self.weights
            return np.column_stack([np.minimum(low, values), np.maximum(high, values)])

        step = max(64, (1 << 18) // (N_BLOCKS * max(len(self.weights), N_BLOCKS)))
        both = map_observations(self.features, obs, bounds, step)
        low, high = both.T.copy() if both.ndim == 2 else both.tolist()
        return low, high

    def plot(self, ax: Any = None, *, level: float = 0.95, dims: Any = None) -> Any:
        """Draw the values on Matplotlib axes, and return the axes.

        States get error bars, one dimension a band, and two a heat map that is blank where the
        interval is infinite. `dims` picks one or two dimensions of a larger observation, by
        default the first two that vary. The others are held at their median.
        """
        return plots.plot_values(self, self._extent, ax, level, dims)

    def save(self, path: Path) -> None:
        """Write a file for `lstd.load`. A map that is not built in must be given to it again."""
        self._to_archive().write(path)

    def __repr__(self) -> str:
        ridge = self.ridge if isinstance(self.ridge, str | float) else "by feature"
        lines = [
            f"LSTD(λ) values from {self.n_transitions:,} transitions in {self.n_blocks} blocks",
            f"  features  {len(self.weights):,} from {self.features}",
            f"  settings  gamma {self.gamma:g}, lam {self.lam:g}, ridge {ridge}",
            f"  returns   missed by {self.return_rmse:.4g} (root mean square), "
            f"R² {self.r_squared:.3f}",
            "  intervals allow for limited data, and not for what the features cannot express",
        ]
        if isinstance(self.features, OneHot):
            states = np.arange(min(len(self.weights), _STATES_SHOWN))
            lines += ["", f"  state {'value':>11}   95% interval"]
            lines += [
                f"  {state:5} {value:11.5g}   {low:.5g} to {high:.5g}"
                for state, value, low, high in zip(
                    states, self.predict(states), *self.interval(states), strict=True
                )
            ]
            if len(self.weights) > len(states):
                lines.append(f"  and {len(self.weights) - len(states):,} more states")
        return "\n".join(lines)

    def _to_archive(self) -> Archive:
        settings = {name: getattr(self, name) for name in _SETTINGS}
        settings["ridge"] = np.asarray(self.ridge).tolist()
        settings["features"] = _maps.describe(self.features)
        arrays = {"weights": self.weights, **vars(self._uncertainty)}
        if self._extent is not None:
            arrays["extent"] = self._extent
        return Archive("Evaluation", settings, arrays)

    @classmethod
    def _from_archive(cls, archive: Archive, features: Any) -> "Evaluation":
        settings, arrays = archive.settings, archive.arrays
        ridge = settings["ridge"]
        return cls(
            _maps.restore(settings["features"], features),
            arrays["weights"],
            ridge=np.array(ridge) if isinstance(ridge, list) else ridge,
            _uncertainty=Uncertainty(*(arrays[f.name] for f in dataclasses.fields(Uncertainty))),
            _extent=arrays.get("extent"),
            **{name: settings[name] for name in _SETTINGS},
        )
