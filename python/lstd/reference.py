"""The papers' algorithms in plain NumPy, to read beside them and to check the C++ core against.

These are the textbook recursions: one row at a time, with no input checks and no guard against a
vanishing denominator.
"""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


class LSTD:
    """Algorithm 1 of Osogami (2020): Boyan's, Uncorrected and Mixed LSTD(λ).

    With c = 0, 1 and λ for the three methods, and z' the trace before the row, a row does

        z <- γ λ z' + x
        A <- A + (z - c γ z') xᵀ - (1 - c) γ z next_xᵀ
        b <- b + z reward

    starting from A = ridge I. Only A⁻¹ is kept.
    """

    def __init__(
        self, k: int, *, gamma: float, lam: float = 0.0, method: str = "boyan", ridge: float = 1.0
    ) -> None:
        self.gamma, self.lam = gamma, lam
        self.c = {"boyan": 0.0, "uncorrected": 1.0, "mixed": lam}[method]
        self.A_inverse = np.eye(k) / ridge
        self.b = np.zeros(k)
        self.trace = np.zeros(k)
        self.next_x = np.zeros(k)

    def update(
        self,
        x: Floats,
        reward: float,
        next_x: Floats,
        terminated: bool = False,
        truncated: bool = False,
    ) -> None:
        if not np.array_equal(x, self.next_x):
            self.end()
        gamma, c, previous = self.gamma, self.c, self.trace
        next_x = np.zeros(len(x)) if terminated else np.array(next_x)
        z = gamma * self.lam * previous + x
        if c == 0:  # Algorithm 1(a)
            self._add_to_A(z, x - gamma * next_x)
        elif c == 1:  # Algorithm 1(b)
            self._add_to_A(z - gamma * previous, x)
        else:  # Algorithm 1(c)
            self._add_to_A(z - c * gamma * previous, x)
            self._add_to_A(-(1 - c) * gamma * z, next_x)
        self.b = self.b + z * reward
        self.trace, self.next_x = z, next_x
        if terminated or truncated:
            self.end()

    def end(self) -> None:
        """Close the trajectory, bootstrapping fully from its last next state."""
        self._add_to_A(-self.c * self.gamma * self.trace, self.next_x)
        self.trace = np.zeros_like(self.trace)

    @property
    def weights(self) -> Floats:
        return self.A_inverse @ self.b

    def predict(self, x: Floats) -> Floats:
        return x @ self.weights

    def _add_to_A(self, u: Floats, v: Floats) -> None:
        """A⁻¹ <- (A + u vᵀ)⁻¹, by the Sherman-Morrison lemma."""
        column, row = self.A_inverse @ u, v @ self.A_inverse
        self.A_inverse = self.A_inverse - np.outer(column, row) / (1 + v @ column)


class TD:
    """TD(λ) with accumulating traces, normalized TD(λ) and true online TD(λ).

    With δ = reward + γ wᵀnext_x - wᵀx and step size α, the rules are

        accumulating   z <- γ λ z + x                          w <- w + α δ z
        normalized     z <- γ λ z + x / (ε + xᵀx)              w <- w + α δ z
        true_online    z <- γ λ z + α (1 - γ λ zᵀx) x          w <- w + δ z + (wᵀx - v)(z - α x)

    where v is the previous row's wᵀnext_x (van Seijen et al., 2016). With `episodic`, the changes
    to w are collected, and applied when the trajectory ends.
    """

    EPSILON = 1e-12

    def __init__(
        self,
        k: int,
        *,
        gamma: float,
        lam: float = 0.0,
        step_size: float,
        rule: str = "accumulating",
        episodic: bool = False,
    ) -> None:
        self.gamma, self.lam, self.step_size = gamma, lam, step_size
        self.rule, self.episodic = rule, episodic
        self.weights = np.zeros(k)
        self.changes = np.zeros(k)
        self.trace = np.zeros(k)
        self.next_x = np.zeros(k)
        self.old_value = 0.0

    def update(
        self,
        x: Floats,
        reward: float,
        next_x: Floats,
        terminated: bool = False,
        truncated: bool = False,
        step_size: float | None = None,
    ) -> None:
        if not np.array_equal(x, self.next_x):
            self.end()
        alpha = self.step_size if step_size is None else step_size
        next_x = np.zeros(len(x)) if terminated else np.array(next_x)
        value, next_value = self.weights @ x, self.weights @ next_x
        delta = reward + self.gamma * next_value - value
        z = self.gamma * self.lam * self.trace
        if self.rule == "true_online":
            z = z + alpha * (1 - z @ x) * x
            change = delta * z + (value - self.old_value) * (z - alpha * x)
        else:
            z = z + (x / (self.EPSILON + x @ x) if self.rule == "normalized" else x)
            change = alpha * delta * z
        if self.episodic:
            self.changes = self.changes + change
        else:
            self.weights = self.weights + change
        self.trace, self.next_x, self.old_value = z, next_x, float(next_value)
        if terminated or truncated:
            self.end()

    def end(self) -> None:
        self.weights = self.weights + self.changes
        self.changes = np.zeros_like(self.changes)
        self.trace = np.zeros_like(self.trace)

    def predict(self, x: Floats) -> Floats:
        return x @ self.weights
