"""What to write in place of the NumPy and pandas calls that lazy values lack."""

_REMEDIES = {
    "median nanmedian quantile nanquantile percentile nanpercentile": "insitu.stats.quantile",
    "describe": "insitu.stats.describe",
    "corr corrcoef": "insitu.stats.corr",
    "cov": "insitu.stats.cov",
    "unique nunique": "value_counts() on a column",
    "hist": "insitu.histogram",
    "between": "(x >= low) & (x <= high)",
    "query loc": 'a mask, as in t[t["age"] >= 18]',
    "head tail iloc sample": "insitu.stats.describe, since rows stay at their sites",
    "str": "==, isin, replace or map on text",
}
_BY_NAME = {name: remedy for names, remedy in _REMEDIES.items() for name in names.split()}


def remedy_for(name: str) -> str:
    """A clause to end a message with, or nothing."""
    return f"; use {_BY_NAME[name]}" if name in _BY_NAME else ""
