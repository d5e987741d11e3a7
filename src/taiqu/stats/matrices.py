"""Linear algebra that NumPy does slowly."""

import numpy as np
from scipy.linalg import lapack

from taiqu.core.arrays import Floats


def inverse_root(matrix: Floats) -> Floats:
    """R such that R Rᵀ is the inverse of a positive definite matrix: its Cholesky factor's inverse.

    Where rounding has left the matrix indefinite, R Rᵀ is its pseudo-inverse.

    >>> inverse_root(np.array([[4.0, 2.0], [2.0, 2.0]]))
    array([[ 0.5, -0.5],
           [ 0. ,  1. ]])
    """
    factor, failed = lapack.dpotrf(matrix.T)
    if not failed:
        return np.asarray(lapack.dtrtri(factor, overwrite_c=True)[0])
    values, vectors = np.linalg.eigh(matrix)
    return np.asarray(vectors / np.sqrt(np.where(values > 1e-15 * values[-1], values, np.inf)))


def symmetric_inverse(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix, or else its pseudo-inverse.

    >>> symmetric_inverse(np.array([[2.0, 1.0], [1.0, 1.0]])).round(9)
    array([[ 1., -1.],
           [-1.,  2.]])
    """
    root = inverse_root(matrix)
    return root @ root.T
