"""Array programs that run unchanged on NumPy, Dask and insitu. It imports NumPy alone."""

from typing import Any

import numpy as np


def gradient(X: Any, y: Any, w: Any) -> Any:
    return X.T @ (1 / (1 + np.exp(-(X @ w))) - y)


def gram(X: Any, _y: Any, _w: Any) -> Any:
    return X.T @ X


def variance(X: Any, _y: Any, _w: Any) -> Any:
    return X.var(axis=0)
