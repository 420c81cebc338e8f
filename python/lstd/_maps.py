"""Feature maps in front of the estimators: applying them to chunks of rows, and saving them."""

import hashlib
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from lstd._checks import any_array
from lstd._native import core
from lstd._rows import feature_rows, is_sparse

if TYPE_CHECKING:
    from lstd.features import FeatureMap


def require_map(features: Any) -> "FeatureMap":
    if not all(hasattr(features, name) for name in ("n_features", "obs_shape", "transform")):
        raise TypeError(
            f"features must be a count or a feature map, not {features!r}; wrap a function or a "
            "transformer in lstd.features.Custom(function, n_features, obs_shape)"
        )
    feature_map: FeatureMap = features
    return feature_map


def is_built_in(features: object) -> bool:
    """False for a user's subclass too, whose `transform` may be its own."""
    return type(features).__module__.startswith("lstd.")


def describe(features: "FeatureMap") -> dict[str, Any]:
    """What a file records of a map: all of a built-in one, and the shapes of any other."""
    shapes = {"n_features": features.n_features, "obs_shape": list(features.obs_shape)}
    built_in = is_built_in(features) and hasattr(features, "spec")
    return shapes | {"spec": features.spec() if built_in else None}  # type: ignore[attr-defined]


def restore(saved: dict[str, Any], given: Any) -> "FeatureMap":
    """The map that `describe` recorded, or `given` if it has the same shapes."""
    from lstd.features import Custom, from_spec

    if given is None and saved["spec"] is None:
        raise ValueError(
            "this model was saved without its feature map, which is not built in: "
            "pass it again, as lstd.load(path, features=...)"
        )
    if given is None:
        return require_map(from_spec(saved["spec"]))
    if not hasattr(given, "obs_shape"):
        return Custom(given, saved["n_features"], saved["obs_shape"])
    if (given.n_features, list(given.obs_shape)) != (saved["n_features"], saved["obs_shape"]):
        raise ValueError(
            f"features makes {given.n_features} features from shape {given.obs_shape}, but the "
            f"model has {saved['n_features']} from shape {tuple(saved['obs_shape'])}"
        )
    return require_map(given)


def observation_rows(features: "FeatureMap", x: Any, name: str) -> tuple[NDArray[Any], bool]:
    """`x` as a batch of observations, and whether it was a single one."""
    shape = tuple(features.obs_shape)
    batch = any_array(x, name)
    bare = shape == (1,) and batch.ndim <= 1  # one number each, without a dimension for it
    single = batch.shape == shape or (bare and batch.ndim == 0)
    if single or bare or batch.shape == (0,) or (shape == () and batch.shape[1:] == (1,)):
        batch = batch.reshape(-1, *shape)
    if batch.ndim == 0 or batch.shape[1:] != shape:
        raise ValueError(
            f"{name} has shape {batch.shape}, but must be one observation of shape {shape}, "
            "or a batch of them"
        )
    return batch, single


def transform(features: "FeatureMap", batch: NDArray[Any], name: str, rows: Any) -> Any:
    """The features of `batch`, whose observations are the call's `rows`."""
    try:
        return feature_rows(features.transform(batch), name, features.n_features)[0]
    except (ValueError, TypeError) as error:
        # The map counts rows within the batch, so find the first one that it refuses alone.
        first, size = 0, len(batch)
        while size > 1:
            half = size // 2
            refused = _refusal(features, batch[first : first + half]) is not None
            first, size = (first, half) if refused else (first + half, size - half)
        alone = _refusal(features, batch[first : first + 1]) if size else None
        if alone is None:
            raise
        kind = TypeError if isinstance(alone, TypeError) else ValueError
        problem = str(alone).replace(" in row 0", "")
        raise kind(f"{name} in row {rows[first]}: {problem}") from error


def _refusal(features: "FeatureMap", batch: NDArray[Any]) -> Exception | None:
    try:
        features.transform(batch)
    except (ValueError, TypeError) as error:
        return error
    return None


def transform_pair(
    features: "FeatureMap", obs: NDArray[Any], next_obs: NDArray[Any], terminated: Any, start: int
) -> tuple[Any, Any, tuple[NDArray[np.uint64], NDArray[np.uint64]]]:
    """The features of both, and the keys by which the core compares the raw observations."""
    rows = np.arange(start, start + len(obs))
    x = transform(features, obs, "x", rows)
    # A terminated row's next observation may be anything, so the map must not see it.
    live = np.logical_not(terminated, out=np.empty(len(obs), bool))
    if terminated is not False and not live.all():
        safe = obs.astype(np.result_type(obs, next_obs))
        safe[live] = next_obs[live]
        next_obs = safe
    keys = _keys(obs), _keys(next_obs)
    if is_sparse(x) or len(obs) == 1:
        return x, transform(features, next_obs, "next_x", rows), keys
    # Along a trajectory the next features are those of the following row.
    next_x = np.roll(x, -1, axis=0).astype(np.float64, copy=False)
    fresh = np.flatnonzero(live & (keys[1] != np.roll(keys[0], -1)))
    if fresh.size:
        next_x[fresh] = transform(features, next_obs[fresh], "next_x", rows[fresh])
    return x, next_x, keys


def _keys(batch: NDArray[Any]) -> NDArray[np.uint64]:
    if batch.dtype.kind in "biuf":
        return core.keys(np.require(batch, np.float64, ["C", "A"]))
    digests = (hashlib.blake2b(repr(row).encode(), digest_size=8) for row in batch.tolist())
    return np.frombuffer(b"".join(digest.digest() for digest in digests), np.uint64)
