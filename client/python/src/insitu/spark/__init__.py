"""Runs programs on a Spark DataFrame's rows, inside the executors that computed them.

with insitu.spark.Pool(session, spark, identity="/etc/insitu/pool") as pool:
    table = pool.table(frame)
    age = table["age"]
    centred = pool.to_dataframe(table.assign(age=age - age.mean()))
"""

try:
    from insitu.spark._pool import Pool
except ModuleNotFoundError as missing:
    if missing.name not in ("pyarrow", "pyspark"):
        raise
    raise ModuleNotFoundError(
        f"insitu.spark needs {missing.name}: install the SDK with its extra, insitu[spark]",
        name=missing.name,
    ) from None

__all__ = ["Pool"]
