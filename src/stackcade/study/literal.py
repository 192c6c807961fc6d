"""A float64 reference implementation of the ELM paper's five methods, equation by equation.

The optimized estimators are tested against it, and the paper's claims about time are evaluated on
it. With the same seed it samples the same weights as the optimized estimators with
`init="uniform"`.

Its peak memory is measured too, so every method releases each array after its last use.
"""

from typing import Self

import numpy as np
from sklearn.base import BaseEstimator, ClassifierMixin

ELM_METHOD_NAMES = ("relm", "dsn", "fdsn", "selm", "aeselm")


def compute_sigmoid(eta: np.ndarray) -> np.ndarray:
    """Return 1 / (1 + exp(−`eta`)), allocating only the result array."""
    H = -eta
    with np.errstate(over="ignore"):
        np.exp(H, out=H)
    H += 1
    return np.reciprocal(H, out=H)


def solve_ridge(H: np.ndarray, T: np.ndarray, C: float) -> np.ndarray:
    """Return the (L, m) ridge weights for activations `H` (N, L) and targets `T` (N, m).

    This solves equation 7 of the ELM paper, or the equivalent N×N system if N < L.
    """
    N, L = H.shape
    if N >= L:
        return np.linalg.solve(np.eye(L) / C + H.T @ H, H.T @ T)
    return H.T @ np.linalg.solve(np.eye(N) / C + H @ H.T, T)


def compute_principal_components(B: np.ndarray, component_count: int) -> np.ndarray:
    """Return the leading eigenvectors of the covariance of `B` (L, m).

    They form Ṽ in equation 9 of the ELM paper, whose shape is (L, `component_count`). The
    covariance has rank at most m − 1, so any further columns are determined by rounding error.
    """
    return np.linalg.eigh(np.cov(B)).eigenvectors[:, ::-1][:, :component_count].copy()


def complete_orthonormal_basis(V: np.ndarray, extra_columns: np.ndarray) -> np.ndarray:
    """Extend the columns of `V` to an orthonormal basis with the shape of `extra_columns`.

    The leading columns of `extra_columns` fix the signs of the columns of `V`. The others are
    orthogonalized against `V` by a QR decomposition.
    """
    rank = V.shape[1]
    V = V * np.sign((V * extra_columns[:, :rank]).sum(axis=0))
    Q, R = np.linalg.qr(np.hstack([V, extra_columns[:, rank:]]))
    return Q * np.sign(np.diag(R))


class LiteralELM(ClassifierMixin, BaseEstimator):
    """R-ELM, DSN-ELM, FDSN-ELM, S-ELM or AE-S-ELM, with L = `n_hidden` and S = `n_modules`.

    This is a direct implementation of the ELM paper's equations. With `seeded_basis`, the principal
    components that are determined by rounding error are replaced by seeded random directions, as in
    the optimized estimators. Without it they are kept, as in the paper, which saves a random matrix
    and a QR decomposition per module.
    """

    def __init__(
        self,
        method: str = "relm",
        n_hidden: int = 100,
        C: float = 1.0,
        n_modules: int = 30,
        n_components: int = 50,
        random_state: int | None = None,
        seeded_basis: bool = True,
    ) -> None:
        self.method = method
        self.n_hidden = n_hidden
        self.C = C
        self.n_modules = n_modules
        self.n_components = n_components
        self.random_state = random_state
        self.seeded_basis = seeded_basis

    def fit(self, X: np.ndarray, y: np.ndarray) -> Self:
        if self.method not in ELM_METHOD_NAMES:
            raise ValueError(f"method must be one of {ELM_METHOD_NAMES}, got {self.method!r}.")
        self.classes_, class_indices = np.unique(y, return_inverse=True)
        self.W_: list[np.ndarray] = []
        self.nu_: list[np.ndarray] = []
        self.V_: list[np.ndarray] = []
        self.B_: list[np.ndarray] = []
        self._run_forward_pass(X, np.eye(len(self.classes_))[class_indices])
        self.n_parameters_ = sum(array.size for array in self.W_ + self.nu_ + self.V_ + self.B_)
        return self

    def decision_function(self, X: np.ndarray) -> np.ndarray:
        return self._run_forward_pass(X, None)

    def predict(self, X: np.ndarray) -> np.ndarray:
        return self.classes_[self.decision_function(X).argmax(axis=1)]

    def _run_forward_pass(self, X: np.ndarray, T: np.ndarray | None) -> np.ndarray:
        """Return the class scores of `X`, fitting each module if one-hot targets `T` are given."""
        X = np.asarray(X, dtype=np.float64)
        rng = np.random.default_rng(self.random_state)
        L, S = self.n_hidden, 1 if self.method == "relm" else self.n_modules

        def compute_pre_activation(k: int, X: np.ndarray, neuron_count: int) -> np.ndarray:
            if T is not None:
                W = rng.uniform(-1, 1, (X.shape[1], neuron_count))
                nu = rng.uniform(0, 1, neuron_count)
                if self.method == "aeselm":
                    W = solve_ridge(compute_sigmoid(X @ W + nu), X, self.C).T
                self.W_.append(W)
                self.nu_.append(nu)
            return X @ self.W_[k] + self.nu_[k]  # Equation 12

        def compute_output_weights(k: int, H: np.ndarray) -> np.ndarray:
            forwards_outputs = self.method in ("dsn", "fdsn")
            if T is not None:
                self.B_ = [*(self.B_ if forwards_outputs else []), solve_ridge(H, T, self.C)]
            return self.B_[k if forwards_outputs else 0]

        eta = compute_pre_activation(0, X, L)
        H = compute_sigmoid(eta)
        if self.method != "fdsn":
            del eta
        B = compute_output_weights(0, H)
        for k in range(1, S):
            if self.method == "dsn":
                T_hat = H @ B
                del H
                X = np.hstack([X, T_hat])  # Equation 8
                del T_hat
                H = compute_sigmoid(compute_pre_activation(k, X, L))
            elif self.method == "fdsn":
                if T is not None:
                    self.W_.append(rng.uniform(-1, 1, (T.shape[1], L)))
                T_hat = H @ B
                del H
                eta += T_hat @ self.W_[k]  # Equation 22
                del T_hat
                H = compute_sigmoid(eta)
            else:
                H_new = compute_sigmoid(compute_pre_activation(k, X, L - self.n_components))
                if T is not None:
                    self.V_.append(self._compute_projection_basis(B, rng))
                H = H @ self.V_[k - 1]  # Equation 9
                H = np.hstack([H, H_new])  # Equation 10
                del H_new
            B = compute_output_weights(k, H)
        return H @ B  # Equation 23

    def _compute_projection_basis(self, B: np.ndarray, rng: np.random.Generator) -> np.ndarray:
        V = compute_principal_components(B, self.n_components)
        if not self.seeded_basis:
            return V
        return complete_orthonormal_basis(V[:, : B.shape[1] - 1], rng.standard_normal(V.shape))
