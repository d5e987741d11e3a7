"""Linear algebra that NumPy does slowly."""

import numpy as np
from scipy.linalg import lapack

from taiqu.core.arrays import Floats


def symmetric_inverse(matrix: Floats) -> Floats:
    """The inverse of a positive definite matrix, by Cholesky; else its pseudo-inverse.

    >>> symmetric_inverse(np.array([[2.0, 1.0], [1.0, 1.0]])).round(9)
    array([[ 1., -1.],
           [-1.,  2.]])
    """
    factor, failed = lapack.dpotrf(matrix.T, lower=True)
    if failed:
        return np.linalg.pinv(matrix, hermitian=True)
    lower: Floats = lapack.dpotri(factor, lower=True)[0]
    whole = lower + lower.T
    whole.flat[:: len(whole) + 1] /= 2
    return whole
