"""Feature maps: from raw observations to the vectors that values are linear in.

A map has `n_features`, `obs_shape` and `transform(observations)`, which returns one row of features
for each observation, as a dense array or a SciPy CSR array.
"""

from lstd.features._base import FeatureMap, Features, from_spec
from lstd.features._box import BoxMap
from lstd.features._custom import Custom, as_map
from lstd.features._dense import RBF, Fourier, Identity, Polynomial
from lstd.features._sparse import OneHot, Tiles

__all__ = [
    "RBF",
    "BoxMap",
    "Custom",
    "FeatureMap",
    "Features",
    "Fourier",
    "Identity",
    "OneHot",
    "Polynomial",
    "Tiles",
    "as_map",
    "from_spec",
]
