"""Each built-in kernel, computed from its definition in float64."""

import numpy as np
from scipy.spatial.distance import cdist
from sklearn.metrics.pairwise import chi2_kernel, cosine_similarity


def compute_kernel_matrix(A, B, kernel, gamma, degree=3, coef0=0.0):
    """Return the kernel values between the rows of A and B. Distances come from differences."""
    if kernel in ("rbf", "laplacian"):
        return np.exp(-gamma * cdist(A, B, "sqeuclidean" if kernel == "rbf" else "cityblock"))
    if kernel == "chi2":
        return chi2_kernel(np.array(A), np.array(B), gamma)
    if kernel == "cosine":
        return cosine_similarity(A, B)
    products = A @ B.T
    if kernel == "tanimoto":
        unions = np.add.outer((A**2).sum(axis=1), (B**2).sum(axis=1)) - products
        return np.divide(products, unions, out=np.ones(unions.shape), where=unions != 0)
    if kernel == "linear":
        return products
    arguments = gamma * products + coef0
    return arguments**degree if kernel == "poly" else np.tanh(arguments)
