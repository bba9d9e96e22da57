"""Pooled ridge regression from summed products, for many penalties at the cost of one."""

import numpy as np

from fed_common.arrays import Float64
from fed_common.study.head_start import read_products

# A feature that barely varies in training would swamp the rest wherever it does vary.
_LEAST_SPREAD = 0.01  # of the median spread
_RANK_MARGIN = 10


class Ridge:
    """The regression of one-hot classes on features. It holds one square matrix to begin with."""

    def __init__(self, vector: Float64, features: int, bias: float = 1.0) -> None:
        gram, targets = read_products(vector, features)
        counts = np.maximum(targets[-1] / bias, 0)
        self.records = max(float(counts.sum()), 1.0)
        self.shares: Float64 = counts / self.records
        # Y's rows add up to 1, so XᵀY holds Σx, and with less noise than the bias row does.
        self.mean: Float64 = targets[:-1].sum(axis=1) / self.records
        self._targets = targets[:-1] / self.records - np.outer(self.mean, self.shares)
        self._covariance = gram
        self._covariance /= self.records
        for row, centre in zip(self._covariance, self.mean, strict=True):
            row -= centre * self.mean

    def standardise(self, rounding: float) -> Float64:
        """Give each feature unit variance, and return the spreads that it was divided by.

        `rounding` is the most that fixed point can have moved an entry of the sum.
        """
        variances = self._covariance.diagonal()
        error = rounding * (1 + np.abs(self.mean) * 2 * len(self.shares)) / self.records
        varies = variances > error + 1e-12 * self.mean**2
        spreads = np.sqrt(np.where(varies, variances, 1))
        if varies.any():
            spreads = np.maximum(spreads, _LEAST_SPREAD * np.median(spreads[varies]))
        factors = varies / spreads  # A constant feature holds only rounding error.
        self._covariance *= factors
        self._covariance *= factors[:, None]
        self._targets *= factors[:, None]
        return np.asarray(spreads)

    def solve(self, penalties: tuple[float, ...], noise: float = 0.0) -> Float64:
        """Penalties × (features + 1) × classes: weights on centred features, then a bias.

        `noise` is the standard deviation of the noise in each entry of the sum. This uses the
        matrix up, so call it once.
        """
        values, vectors = self._spectrum(None if noise else round(self.records))
        values = np.maximum(values, 0)  # Only noise or rounding makes one negative.
        rotated = vectors.T @ self._targets
        heads = []
        for penalty in penalties:
            weights = vectors @ (rotated / (values + penalty)[:, None])
            echo = (noise / self.records) ** 2 * float(np.sum(1 / (values + penalty)))
            heads.append(np.vstack([weights, self._bias(weights, echo)]))
        return np.stack(heads)

    def _bias(self, weights: Float64, echo: float) -> Float64:
        """Puts each class's zero midway between its own records' mean score and the others'.

        With the regression's own bias a rare class is never predicted, since its fitted share
        stays small. The weights hold XᵀY's noise, and so do the targets and the mean that they
        meet here: `echo` is the expected product of that noise with itself, and is taken off.
        """
        classes = len(self.shares)
        shares = np.clip(self.shares, 0.5 / self.records, 1 - 0.5 / self.records)
        explained = (weights * self._targets).sum(axis=0)
        explained -= echo * (1 - 2 * shares + classes * shares**2)
        explained = np.clip(explained, 0, shares * (1 - shares))
        midway = explained * (1 / shares - 1 / (1 - shares)) / 2 - echo * (1 - classes * shares)
        # A class with no records scores as if every record were far from it.
        return np.where(self.shares > 0, -midway, -0.5)

    def _spectrum(self, rank: int | None) -> tuple[Float64, Float64]:
        """Eigenvalues and eigenvectors. Few records span few directions, and only those count."""
        width = len(self.mean)
        if rank is None or 2 * (rank + _RANK_MARGIN) > width:
            from scipy.linalg import eigh  # In place it needs two matrices, and NumPy's five.

            values, vectors = eigh(self._covariance.T, overwrite_a=True, driver="evr")
            return values, vectors
        probes = np.random.default_rng(0).standard_normal((width, rank + _RANK_MARGIN))
        basis = np.linalg.qr(self._covariance @ probes).Q
        values, vectors = np.linalg.eigh(basis.T @ (self._covariance @ basis))
        return values, basis @ vectors
