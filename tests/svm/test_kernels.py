"""The properties of each built-in `KernelSpec` agree with the kernel's reference formula."""

import numpy as np
import pytest

from stackcade.svm.kernels import BUILT_IN_KERNELS, KernelSpec


@pytest.fixture(params=BUILT_IN_KERNELS)
def kernel(request):
    return KernelSpec(request.param, gamma=0.3, degree=3, coef0=0.5)


@pytest.fixture
def evaluate_kernel(kernel, compute_reference_kernel):
    """A function that returns the reference matrix of `kernel` between the rows of A and B."""
    return lambda A, B: compute_reference_kernel(
        A, B, kernel.name, kernel.gamma, kernel.degree, kernel.coef0
    )


@pytest.fixture
def X():
    return np.random.default_rng(0).uniform(size=(20, 4))


def test_unknown_kernel_name_raises():
    with pytest.raises(ValueError, match=r"kernel must be one of .*rbf.*; got 'gaussian'"):
        KernelSpec("gaussian", gamma=1.0, degree=3, coef0=0.0)


def test_is_translation_invariant_matches_reference(kernel, evaluate_kernel, X):
    translated = X + np.array([3, 1, 2, 5])
    expected = np.allclose(evaluate_kernel(translated, translated), evaluate_kernel(X, X))
    assert kernel.is_translation_invariant == expected


def test_is_bounded_matches_reference(kernel, evaluate_kernel, X):
    X = X * np.geomspace(1e-2, 1e2, len(X))[:, None]
    assert kernel.is_bounded == (np.abs(evaluate_kernel(X, X)).max() <= 1 + 1e-12)


def test_is_linear_matches_reference(kernel, evaluate_kernel, X):
    assert kernel.is_linear == np.allclose(evaluate_kernel(X, X), X @ X.T)


def test_decays_with_distance_matches_reference(kernel, evaluate_kernel, X):
    assert kernel.decays_with_distance == (np.abs(evaluate_kernel(X, X + 1e3)).max() < 1e-100)


def test_rbf_kernel_with_zero_gamma_has_no_cutoff():
    assert not KernelSpec("rbf", gamma=0.0, degree=3, coef0=0.0).has_cutoff
