"""Statistics on lazy tables. The coordinator computes them; see docs/procedures.md."""

from insitu.stats._clusters import Clustering, Components, kmeans, pca
from insitu.stats._cox import CoxResult, cox
from insitu.stats._glm import GLMResult, glm
from insitu.stats._kaplan_meier import KaplanMeierResult, kaplan_meier
from insitu.stats._summaries import (
    Covariance,
    Description,
    Quantiles,
    corr,
    cov,
    describe,
    quantile,
)
from insitu.stats._validation import Validation, validate

__all__ = [
    "Clustering",
    "Components",
    "Covariance",
    "CoxResult",
    "Description",
    "GLMResult",
    "KaplanMeierResult",
    "Quantiles",
    "Validation",
    "corr",
    "cov",
    "cox",
    "describe",
    "glm",
    "kaplan_meier",
    "kmeans",
    "pca",
    "quantile",
    "validate",
]
