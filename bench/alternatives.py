"""Boyan's LSTD(λ) and TD(λ) as a skilled user would write them without this library.

They take one unbroken trajectory and check nothing, which is their best case.
"""

import functools

import numba
import numpy as np
from scipy.linalg import blas

import harness  # noqa: F401  # isort: skip

GAMMA, LAM, RIDGE = 0.95, 0.8, 1.0
fast = numba.njit(fastmath=True, boundscheck=False, error_model="numpy")


def gaussian_rows(n, k, seed=0):
    rng = np.random.default_rng(seed)
    states = rng.standard_normal((n + 1, k))
    return states[:-1], rng.standard_normal(n), states[1:].copy()


def new_state(k):
    """The inverse, and the rows: weights, trace and three of scratch."""
    return np.eye(k) / RIDGE, np.zeros((5, k))


@numba.njit(fastmath=True, error_model="numpy", inline="always")
def _sherman_morrison(P, w, z, d, Pz, dP, x, reward, next_x):
    k = len(w)
    value, error = 0.0, reward
    for j in range(k):
        value += w[j] * x[j]
        z[j] = GAMMA * LAM * z[j] + x[j]
        d[j] = x[j] - GAMMA * next_x[j]
        error -= d[j] * w[j]
        dP[j] = 0.0
    denominator = 1.0
    for i in range(k):
        total, d_i = 0.0, d[i]
        for j in range(k):
            total += P[i, j] * z[j]
            dP[j] += d_i * P[i, j]
        Pz[i] = total
        denominator += d_i * total
    reciprocal = 1 / denominator
    for i in range(k):
        gain = Pz[i] * reciprocal
        w[i] += gain * error
        for j in range(k):
            P[i, j] -= gain * dP[j]
    return value


@fast
def numba_step(P, rows, x, reward, next_x):
    return _sherman_morrison(P, rows[0], rows[1], rows[2], rows[3], rows[4], x, reward, next_x)


@fast
def numba_chunk(P, rows, x, reward, next_x):
    w, z, d, Pz, dP = rows[0], rows[1], rows[2], rows[3], rows[4]
    for t in range(len(reward)):
        _sherman_morrison(P, w, z, d, Pz, dP, x[t], reward[t], next_x[t])


@fast
def numba_track(x, reward, next_x):
    n, k = x.shape
    P, values = np.eye(k) / RIDGE, np.empty(n)
    w, z, d, Pz, dP = np.zeros(k), np.zeros(k), np.zeros(k), np.zeros(k), np.zeros(k)
    for t in range(n):
        values[t] = _sherman_morrison(P, w, z, d, Pz, dP, x[t], reward[t], next_x[t])
    return values


def numpy_step(P, rows, x, reward, next_x):
    w, z = rows[0], rows[1]
    value = w @ x
    z *= GAMMA * LAM
    z += x
    d = x - GAMMA * next_x
    gain = P @ z
    gain /= 1 + d @ gain
    w += gain * (reward - d @ w)
    P -= np.outer(gain, d @ P)
    return value


def dger_step(P, rows, x, reward, next_x):
    # All through SciPy's BLAS, so that its threads do not fight those of NumPy's copy.
    w, z = rows[0], rows[1]
    value = blas.ddot(w, x)
    z *= GAMMA * LAM
    z += x
    d = x - GAMMA * next_x
    Pz, dP = blas.dgemv(1.0, P.T, z, trans=1), blas.dgemv(1.0, P.T, d)
    reciprocal = 1 / (1 + blas.ddot(d, Pz))
    blas.daxpy(Pz, w, a=(reward - blas.ddot(d, w)) * reciprocal)
    blas.dger(-reciprocal, dP, Pz, a=P.T, overwrite_a=True)
    return value


def stepping(step, rows, k):
    """Calls `step` from Python for each of `rows`, a list of (x, reward, next_x)."""
    P, state = new_state(k)
    return [step(P, state, x, reward, next_x) for x, reward, next_x in rows]


@functools.cache
def _jax_scan():
    import jax
    import jax.numpy as jnp

    jax.config.update("jax_enable_x64", True)

    def step(state, row):
        (P, w, z), (x, reward, next_x) = state, row
        z, d = GAMMA * LAM * z + x, x - GAMMA * next_x
        Pz = P @ z
        gain = Pz / (1 + d @ Pz)
        return (P - jnp.outer(gain, d @ P), w + gain * (reward - d @ w), z), w @ x

    def track(x, reward, next_x):
        k = x.shape[1]
        start = jnp.eye(k) / RIDGE, jnp.zeros(k), jnp.zeros(k)
        return jax.lax.scan(step, start, (x, reward, next_x))[1]

    return jax.jit(track), jax.device_put


def jax_tracker(rows):
    """A function that tracks `rows`, which are already on JAX's side."""
    track, put = _jax_scan()
    arrays = put(rows)
    return lambda: track(*arrays).block_until_ready()


@fast
def _trace_block(z, x, reward, next_x, Z, D):
    k = len(z)
    for t in range(len(x)):
        for j in range(k):
            z[j] = GAMMA * LAM * z[j] + x[t, j]
            Z[t, j] = z[j]
            D[t, j] = x[t, j] - GAMMA * next_x[t, j]
        D[t, k] = reward[t]


def blocked_fit(x, reward, next_x, block):
    """A numba trace, then one OpenBLAS product a block that accumulates A and b in place."""
    from scipy.linalg import lapack

    n, k = x.shape
    z, Z, D = np.zeros(k), np.empty((block, k)), np.empty((block, k + 1))
    sums = np.zeros((k, k + 1), order="F")
    for start in range(0, n, block):
        rows, size = slice(start, start + block), min(block, n - start)
        _trace_block(z, x[rows], reward[rows], next_x[rows], Z, D)
        blas.dgemm(1.0, Z[:size].T, D[:size].T, 1.0, sums, trans_b=1, overwrite_c=True)
    sums[np.arange(k), np.arange(k)] += RIDGE
    return lapack.dgesv(sums[:, :k], sums[:, k], overwrite_a=True)[2]


@fast
def numba_td(x, reward, next_x, step_size):
    n, k = x.shape
    w, z, values = np.zeros(k), np.zeros(k), np.empty(n)
    for t in range(n):
        value, next_value = 0.0, 0.0
        for j in range(k):
            value += w[j] * x[t, j]
            next_value += w[j] * next_x[t, j]
        step = step_size * (reward[t] + GAMMA * next_value - value)
        for j in range(k):
            z[j] = GAMMA * LAM * z[j] + x[t, j]
            w[j] += step * z[j]
        values[t] = value
    return values


@fast
def numba_sparse_sums(active, reward, next_active, k, lam):
    """Aᵀ and b for rows that are 1 at `active` and 0 elsewhere."""
    At, b, z = np.zeros((k, k)), np.zeros(k), np.zeros(k)
    for t in range(len(reward)):
        if lam == 0:
            for j in active[t]:
                b[j] += reward[t]
                for i in active[t]:
                    At[j, i] += 1.0
            for j in next_active[t]:
                for i in active[t]:
                    At[j, i] -= GAMMA
            continue
        for i in range(k):
            z[i] = GAMMA * lam * z[i] if z[i] > 1e-150 else 0.0  # subnormal numbers are slow
        for i in active[t]:
            z[i] += 1.0
        for i in range(k):
            b[i] += reward[t] * z[i]
        for j in active[t]:
            for i in range(k):
                At[j, i] += z[i]
        for j in next_active[t]:
            for i in range(k):
                At[j, i] -= GAMMA * z[i]
    return At, b
