"""What the streaming estimators share: taking rows, predicting and saving."""

from __future__ import annotations

import copy
import functools
from collections.abc import Callable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Generic, TypeVar, cast

import numpy as np
from numpy.typing import ArrayLike

from lstd import _maps, _native, _rows
from lstd._checks import real_array, whole_number
from lstd._rows import Arguments
from lstd._types import Floats, Path

if TYPE_CHECKING:
    from typing_extensions import Self

    from lstd import _core
    from lstd._archive import Archive
    from lstd.features import FeatureMap

Core = TypeVar("Core", bound="_core.Streaming")
Body = TypeVar("Body", bound=Callable[..., Any])

# What a call returns: `Returns` in cpp/bindings/direct.hpp.
NOTHING, VALUES, WEIGHTS, PREDICTIONS, CURRENT_WEIGHTS = range(5)


def direct(returns: int) -> Callable[[Body], Body]:
    """Lets the core take short calls of a method itself. Its body then gets only the others."""

    def decorate(body: Body) -> Body:
        takes_step_size = "step_size" in (body.__kwdefaults__ or ())
        method = _native.core.direct_method(body, returns, takes_step_size)
        return cast(Body, functools.update_wrapper(method, body))

    return decorate


def split_features(features: int | FeatureMap) -> tuple[int, FeatureMap | None]:
    """The number of features, and the map if there is one."""
    if isinstance(features, int | np.integer):
        return whole_number(features, "features"), None
    return _maps.require_map(features).n_features, features


def initial_matrix(initial_weights: ArrayLike | None, k: int, n_outputs: int | None) -> Floats:
    """`initial_weights` as (k, outputs)."""
    shape = (k,) if n_outputs is None else (k, n_outputs)
    weights = real_array(0.0 if initial_weights is None else initial_weights, "initial_weights")
    if weights.shape not in ((), shape):
        raise ValueError(f"initial_weights has shape {weights.shape}, but must be {shape}")
    return np.broadcast_to(weights, shape).reshape(k, -1).astype(np.float64)


class Streaming(Generic[Core]):
    """A learner in the C++ core. Short calls go straight there; the rest are cut into chunks."""

    _KIND: ClassVar[str]
    _CORE: ClassVar[Any]

    def _attach(
        self, core: Core, k: int, n_outputs: int | None, features: FeatureMap | None
    ) -> None:
        self._core, self._k, self._n_outputs, self._map = core, k, n_outputs, features
        shape = () if features is None else features.obs_shape
        built_in = _maps.is_built_in(features) and len(shape) <= 1
        coder = getattr(features, "_coder", None) if built_in else None
        core.describe(n_outputs or -1, coder, shape == ())
        self._door = core.door() if features is None or coder is not None else None

    @property
    def n_features(self) -> int:
        """The number of features, k."""
        return self._k

    @property
    def features(self) -> int | FeatureMap:
        """The feature map, or k if there is none."""
        return self._k if self._map is None else self._map

    @property
    @direct(CURRENT_WEIGHTS)
    def weights(self) -> Floats:
        """A copy of the weights: `(k,)`, or `(k, n_outputs)`."""
        return self._core.weights()

    @property
    def trace(self) -> Floats:
        """A copy of the trace of the latest row's stream; zero if its trajectory has ended."""
        return self._core.trace()

    @property
    def n_steps(self) -> int:
        """The number of rows learned."""
        return self._core.n_steps()

    @direct(PREDICTIONS)
    def predict(self, x: Any) -> Any:
        """The value of one state, or an array with the values of many."""
        x, single = self._states(x, "x")
        values = np.empty(self._shape(VALUES, x.shape[0]))
        with self._core:
            for start in range(0, len(values), size := self._rows_in_cache(x)):
                stop = min(start + size, len(values))
                values[start:stop] = self._predict_chunk(x[start:stop], start)
        return _first(values) if single else values

    def end(self, stream: int | None = None) -> None:
        """End the open trajectory of one stream, or of all, as truncated."""
        if stream is None:
            self._core.end_all()
        elif np.ndim(stream) == 0:
            self._core.end(_rows.stream_ids(stream, 1))
        else:
            raise ValueError(f"stream must be one id, not {stream!r}")

    def save(self, path: Path) -> None:
        """Write the whole state, for `lstd.load`. The file is replaced whole or not at all."""
        from lstd._archive import Archive

        settings = {"n_outputs": self._n_outputs, "features": self._described_map()}
        Archive(self._KIND, settings, {"checkpoint": self._core.checkpoint()}).write(path)

    @classmethod
    def _from_archive(cls, archive: Archive, features: Any) -> Self:
        saved = archive.settings.get("features")
        if saved is not None:
            features = _maps.restore(saved, features)
        elif features is not None and archive.settings:
            raise ValueError("features was given, but this model was saved without a feature map")
        restored = cls.__new__(cls)
        checkpoint = archive.arrays["checkpoint"]
        restored.__setstate__((checkpoint, archive.settings.get("n_outputs"), features))
        return restored

    def __getstate__(self) -> tuple[Any, ...]:
        return self._core.checkpoint(), self._n_outputs, self._map

    def __setstate__(self, state: tuple[Any, ...]) -> None:
        checkpoint, n_outputs, features = state
        core = self._CORE.restore(checkpoint)
        k, outputs = core.shape()
        if features is not None and _maps.require_map(features).n_features != k:
            raise ValueError(f"features makes {features.n_features} features, not the model's {k}")
        self._attach(core, k, outputs if n_outputs or outputs > 1 else None, features)

    def __copy__(self) -> Self:
        twin = type(self).__new__(type(self))
        twin.__dict__.update(self.__dict__)
        twin._attach(self._core.copy(), self._k, self._n_outputs, self._map)
        return twin

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        twin = copy.copy(self)
        twin._map = copy.deepcopy(self._map, memo)
        return twin

    def _described_map(self) -> dict[str, Any] | None:
        return None if self._map is None else _maps.describe(self._map)

    def _rows_per_chunk(self, rows: Arguments, returns: int) -> int:
        """At most a tenth of a second's worth, since Ctrl-C is answered between chunks."""
        raise NotImplementedError

    def _checks_ahead(self, rows: Arguments) -> bool:
        """Whether a pass of checks, rather than a copy to go back to, makes a call atomic."""
        return False

    def _learn(self, returns: int, *given: Any) -> Any:
        rows = Arguments(*given)
        x, single = self._states(rows.x, "x")
        count = x.shape[0]
        rows = _rows.with_signals(rows, count, self._n_outputs)
        unused = rows.next_x is None and np.all(rows.terminated)
        next_x = x if unused else self._states(rows.next_x, "next_x")[0]
        if next_x.shape != x.shape:
            raise ValueError(f"next_x has {next_x.shape[0]} rows, but x has {count}")
        rows = rows._replace(x=x, next_x=next_x)
        out = None if returns == NOTHING else np.empty(self._shape(returns, count))
        # Rewards and observations are converted a chunk at a time.
        size = min(self._rows_per_chunk(rows, returns), 1 + (1 << 22) // (self._n_outputs or 1))
        if self._map is not None:
            size = min(size, 1 << 16)

        with self._core:
            # A map in Python is not applied twice, so only a single chunk of it is checked ahead.
            only = list(self._chunks(rows, size)) if count <= size else None
            before = None
            if count > 1 and self._checks_ahead(rows) and (only or self._door is not None):
                for start, _, parts, keys in only or self._chunks(rows, size):
                    self._core.chunk(False, start, parts, keys, NOTHING, None)
            elif count > 1:
                before = self._core.copy()
            try:
                for start, stop, parts, keys in only or self._chunks(rows, size):
                    part = None if out is None else out[start:stop]
                    self._core.chunk(True, start, parts, keys, returns, part)
            except Exception:  # but not KeyboardInterrupt, which keeps the rows so far
                if before is not None:
                    self._core.assign(before)
                raise
            self._core.warn_if_mostly_cut(3)
        return _first(out) if single and out is not None else out

    def _chunks(self, rows: Arguments, size: int) -> Iterator[tuple[int, int, Arguments, Any]]:
        count = len(rows.reward)
        for start in range(0, count, size):
            stop = min(start + size, count)
            chunk = _rows.take(rows, start, stop)
            keys = None
            if self._map is None:
                x, next_x = _rows.feature_chunks(rows.x, rows.next_x, start, stop)
            else:
                x, next_x = rows.x[start:stop], rows.next_x[start:stop]
                if not self._core.encodes(x, next_x, chunk.terminated):
                    x, next_x, keys = _maps.transform_pair(
                        self._map, x, next_x, chunk.terminated, start
                    )
                    x, next_x = _rows.feature_chunks(x, next_x, 0, stop - start)
            yield start, stop, chunk._replace(x=x, next_x=next_x), keys

    def _states(self, x: Any, name: str) -> tuple[Any, bool]:
        if self._map is None:
            return _rows.feature_rows(x, name, self._k)
        return _maps.observation_rows(self._map, x, name)

    def _is_sparse(self, x: Any) -> bool:
        coder = getattr(self._map, "_coder", None)
        return _rows.is_sparse(x) or (coder is not None and coder.sparse)

    def _rows_in_cache(self, x: Any) -> int:
        """How many rows to convert or compute at a time, so that they stay in the cache."""
        return 1 << 16 if self._is_sparse(x) else max(256, (1 << 15) // self._k)

    def _is_in_place(self, rows: Arguments) -> bool:
        """Whether the core makes dense features itself, from the arrays as they are."""
        native = self._door is not None and not self._is_sparse(rows.x)
        return native and _rows.is_readable(rows.x) and _rows.is_readable(rows.next_x)

    def _predict_chunk(self, x: Any, start: int) -> Any:
        if self._map is not None:
            x = _maps.transform(self._map, x, "x", range(start, start + len(x)))
        if not _rows.is_sparse(x):
            return self._core.predict(_rows.dense_chunk(x), start, False)
        return self._core.predict_sparse(_rows.sparse_chunk(x, 0, x.shape[0]), start)

    def _shape(self, returns: int, count: int) -> tuple[int, ...]:
        rows = (count, self._k) if returns == WEIGHTS else (count,)
        return rows if self._n_outputs is None else (*rows, self._n_outputs)


def _first(results: Floats) -> Any:
    return results[0] if results.ndim > 1 else float(results[0])
