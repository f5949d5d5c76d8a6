"""Turns the protocol's tables into pandas DataFrames. Import it late: pandas is slow to load."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from insitu._tensors import unpack
from insitu.v1 import value_pb2


def to_frame(table: value_pb2.Table, chunks: Iterator[bytes]) -> pd.DataFrame:
    frame = pd.DataFrame(dict(enumerate(_cells(column, chunks) for column in table.columns)))
    frame.columns = pd.Index([column.schema.name for column in table.columns])
    return frame


def _cells(column: value_pb2.Column, chunks: Iterator[bytes]) -> Any:
    values = unpack(column.values, chunks)
    missing = unpack(column.missing, chunks)
    match column.schema.kind:
        case value_pb2.COLUMN_KIND_INTEGER:
            return pd.arrays.IntegerArray(values, missing)
        case value_pb2.COLUMN_KIND_BOOL:
            return pd.arrays.BooleanArray(values != 0, missing)
        case value_pb2.COLUMN_KIND_STRING:
            values[missing] = None
            return pd.array(values, dtype="string")
        case value_pb2.COLUMN_KIND_DATE:
            # Seconds are the coarsest unit that pandas has.
            values = values.view("datetime64[D]").astype("datetime64[s]")
            values[missing] = np.datetime64("NaT", "s")
        case value_pb2.COLUMN_KIND_TIMESTAMP:
            values = values.view("datetime64[us]")
            values[missing] = np.datetime64("NaT", "us")
        case _:
            values[missing] = np.nan
    return values
