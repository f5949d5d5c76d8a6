"""NumPy, BLAS and scikit-learn on the pooled array, with both cores."""

from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.linear_model import LogisticRegression, Ridge
from threadpoolctl import ThreadpoolController

import _programs

CORES = 2


class Peer:
    def start(self, files: dict[str, str]) -> None:
        self.X, self.y, self.amount = (np.load(files[name]) for name in ("X", "y", "amount"))
        self._threads = ThreadPoolExecutor(CORES)
        self._libraries = ThreadpoolController()
        self._libraries.limit(limits=CORES)

    def run(self, program: str, w: np.ndarray) -> np.ndarray:
        return getattr(_programs, program)(self.X, self.y, w)

    def gram_by_halves(self) -> np.ndarray:
        """NumPy calls dsyrk for X.T @ X."""
        return sum(self._by_halves(lambda half: half.T @ half))

    def read_by_dot(self) -> None:
        self._by_halves(lambda half: half.ravel() @ half.ravel())

    def read_by_max(self) -> None:
        self._by_halves(np.max)

    def linear(self) -> np.ndarray:
        model = Ridge(alpha=0, fit_intercept=False, solver="cholesky", copy_X=False)
        return model.fit(self.X, self.amount).coef_

    def logistic(self, tolerance: float) -> np.ndarray:
        model = LogisticRegression(alpha=0, fit_intercept=False, tol=tolerance)
        return model.fit(self.X, self.y).coef_[0]

    def kmeans(self, init: np.ndarray, iterations: int) -> np.ndarray:
        model = KMeans(len(init), init=init, n_init=1, max_iter=iterations, tol=0)
        return model.fit(self.X).cluster_centers_

    def pca(self, count: int) -> np.ndarray:
        return PCA(count, svd_solver="covariance_eigh").fit(self.X).components_

    def _by_halves(self, work: Callable[[np.ndarray], Any]) -> list[Any]:
        with self._libraries.limit(limits=1):
            return list(self._threads.map(work, np.array_split(self.X, CORES)))
