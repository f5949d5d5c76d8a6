"""Column types, between Spark, Arrow and insitu."""

from collections import Counter
from collections.abc import Iterable

import pyarrow as pa
from pyspark.sql import types
from pyspark.sql.pandas.types import to_arrow_schema

from insitu._errors import plan_error
from insitu._source import warn
from insitu.v1 import value_pb2

_BY_KIND: dict[int, types.DataType] = {
    value_pb2.COLUMN_KIND_NULL: types.NullType(),
    value_pb2.COLUMN_KIND_BOOL: types.BooleanType(),
    value_pb2.COLUMN_KIND_INTEGER: types.LongType(),
    value_pb2.COLUMN_KIND_FLOAT: types.DoubleType(),
    value_pb2.COLUMN_KIND_STRING: types.StringType(),
    value_pb2.COLUMN_KIND_DATE: types.DateType(),
    value_pb2.COLUMN_KIND_TIMESTAMP: types.TimestampType(),
}
# Spark has no unsigned integers and no float16, so those widen.
_BY_ARROW_TYPE: dict[str, types.DataType] = {
    "int8": types.ByteType(),
    "int16": types.ShortType(),
    "uint8": types.ShortType(),
    "int32": types.IntegerType(),
    "uint16": types.IntegerType(),
    "halffloat": types.FloatType(),
    "float": types.FloatType(),
    "timestamp[us]": types.TimestampNTZType(),
}
_DOUBLE_DIGITS = 15


def arrow_schema(schema: types.StructType) -> pa.Schema:
    """That of the files which are written for a DataFrame."""
    if not schema.fields:
        raise plan_error("the DataFrame has no columns")
    if twice := [name for name, count in Counter(schema.names).items() if count > 1]:
        raise plan_error(f"the DataFrame has two columns called {twice[0]!r}; drop or rename one")
    return pa.schema(
        [(field.name, field.type) for field in to_arrow_schema(schema, timezone="UTC")]
    )


def spark_schema(columns: Iterable[value_pb2.ColumnSchema]) -> types.StructType:
    return types.StructType([types.StructField(each.name, _spark_type(each)) for each in columns])


def _spark_type(column: value_pb2.ColumnSchema) -> types.DataType:
    _, is_decimal, digits = column.arrow_type.partition("decimal128(")
    if is_decimal and int(digits.partition(",")[0]) > _DOUBLE_DIGITS:
        warn(
            f"the decimal column {column.name!r} comes back as a double, rounded to about "
            f"{_DOUBLE_DIGITS} digits; to keep them all, cast it to a string in Spark"
        )
    return _BY_ARROW_TYPE.get(column.arrow_type, _BY_KIND[column.kind])
