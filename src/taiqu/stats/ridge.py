"""Ridge regression, for one problem or a stack of them."""

from dataclasses import dataclass

import numpy as np

from taiqu.core.arrays import Floats

SMALL_MATRIX = 24


def solve_ridge(
    gram: Floats, moment: Floats, penalty: Floats | float, prior_mean: Floats | float = 0.0
) -> Floats:
    """Coefficients [..., term] from XᵀWX [..., term, term] and XᵀWy [..., term].

    `penalty` draws them towards `prior_mean`. Both broadcast to [..., term].
    """
    diagonal = np.asarray(penalty)[..., None] * np.eye(gram.shape[-1])
    return np.linalg.solve(gram + diagonal, (moment + penalty * prior_mean)[..., None])[..., 0]


def fit_ridge(
    design: Floats,
    target: Floats,
    penalty: Floats | float,
    weights: Floats | None = None,
    prior_mean: Floats | float = 0.0,
) -> Floats:
    """The b that minimises Σ weights (target - design @ b)² + Σ penalty (b - prior_mean)².

    `design` is [..., row, term]; `target` and `weights` are [..., row].
    """
    weighted = design.mT if weights is None else design.mT * weights[..., None, :]
    moment = (weighted @ target[..., None])[..., 0]
    return solve_ridge(weighted @ design, moment, penalty, prior_mean)


def lower_inverse(lower: Floats) -> Floats:
    """The inverse of a lower triangular matrix, by halves. NumPy has none, and SciPy loads slowly.

    >>> lower_inverse(np.array([[2.0, 0.0], [1.0, 1.0]]))
    array([[ 0.5,  0. ],
           [-0.5,  1. ]])
    """
    if len(lower) <= SMALL_MATRIX:
        return np.linalg.inv(lower)
    half, inverse = len(lower) // 2, np.zeros_like(lower)
    inverse[:half, :half] = top = lower_inverse(lower[:half, :half])
    inverse[half:, half:] = bottom = lower_inverse(lower[half:, half:])
    inverse[half:, :half] = -bottom @ (lower[half:, :half] @ top)
    return inverse


@dataclass(frozen=True, eq=False)
class Posterior:
    """Bayesian ridge: coefficients with a standard normal prior, given rows with unit noise.

    Worked in the smaller of the two spaces. With R = `root`, the covariance is I - RᵀR where rows
    are fewer than terms (`of_rows`), and RᵀR otherwise.
    """

    mean: Floats
    root: Floats
    of_rows: bool

    @staticmethod
    def given(rows: Floats, values: Floats) -> "Posterior":
        of_rows = len(rows) < rows.shape[1]
        gram = rows @ rows.T if of_rows else rows.T @ rows
        gram.flat[:: len(gram) + 1] += 1
        inverse = lower_inverse(np.linalg.cholesky(gram))
        if of_rows:
            root = inverse @ rows
            return Posterior((inverse @ values) @ root, root, True)
        return Posterior((inverse @ (values @ rows)) @ inverse, inverse, False)

    @property
    def variance_reduction(self) -> Floats:
        """The share of each coefficient's prior variance that the rows removed."""
        squares = np.einsum("ij,ij->j", self.root, self.root)
        return squares if self.of_rows else 1 - squares

    @property
    def information(self) -> Floats:
        """The identity less the covariance: `variance_reduction` is its diagonal."""
        product = self.root.T @ self.root
        return product if self.of_rows else np.eye(len(product)) - product

    def variance(self, rows: Floats) -> Floats:
        """Of `rows @ coefficients`."""
        squares = np.square(rows @ self.root.T).sum(axis=1)
        return (np.square(rows).sum(axis=1) - squares).clip(0) if self.of_rows else squares
