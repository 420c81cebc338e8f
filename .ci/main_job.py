"""Learns known values with an installed lstd, through each family of kernels.

Usage: python main_job.py [EXPECTED_INSTRUCTION_SET]

It needs only the base install, and starts no process, so an emulator sees all of it.
"""

import sys
from importlib import metadata
from pathlib import Path

import numpy as np
from numpy.testing import assert_allclose

import lstd
from lstd import _native

lstd.show_config()
assert Path(lstd.__file__).is_relative_to(sys.prefix), lstd.__file__
assert sys.argv[1:] in ([], [_native.instruction_set])
assert Path(lstd.get_include(), "lstd", "lstd.hpp").is_file()
assert metadata.version("lstd") == lstd.__version__
cmake_version = Path(lstd.get_cmake_dir(), "lstdConfigVersion.cmake").read_text()
assert f'set(PACKAGE_VERSION "{lstd.__version__}")' in cmake_version

# Dense features, tracked and in blocks, against the NumPy reference.
for k in (5, 30, 100):
    states = np.random.default_rng(k).normal(size=(201, k))
    rows = (states[:-1], states[:-1, 0], states[1:])
    settings = {"gamma": 0.9, "lam": 0.7, "method": "mixed", "ridge": 2.0}
    plain = lstd.reference.LSTD(k, **settings)
    for row in zip(*rows, strict=True):
        plain.update(*row)
    for learn in (lstd.LSTD.track, lstd.LSTD.update):
        estimator = lstd.LSTD(k, **settings)
        learn(estimator, *rows)
        assert_allclose(estimator.weights, plain.weights, atol=1e-8)

# One-hot features on a random walk, against its exact values.
walk = lstd.mrp.random_walk()
exact = walk.values(1.0)
sample = walk.sample(20_000, 0)
one_hot = lstd.features.OneHot(len(exact))
streaming = lstd.LSTD(one_hot, gamma=1.0)
streaming.update(*sample)
td = lstd.TD(one_hot, gamma=1.0, lam=0.5, step_size=0.005)
td.update(*sample)
fit = lstd.evaluate(lstd.Transitions(*sample), one_hot, gamma=1.0)
for learned in (streaming, td, fit):
    assert_allclose(learned.predict(np.arange(len(exact))), exact, atol=0.08)
print("The learned values are right.")
