"""Confidence limits of estimates."""

from __future__ import annotations

from statistics import NormalDist

import pandas as pd

from insitu._errors import plan_error


def wald_limits(params: pd.Series[float], bse: pd.Series[float], alpha: float) -> pd.DataFrame:
    """In columns 0 and 1, as statsmodels has them."""
    if not 0 < alpha < 1:
        raise plan_error("`alpha` must lie between 0 and 1")
    margin = -NormalDist().inv_cdf(alpha / 2) * bse
    return pd.DataFrame({0: params - margin, 1: params + margin})


def limit_labels(alpha: float) -> list[str]:
    return [f"[{alpha / 2:g}", f"{1 - alpha / 2:g}]"]
