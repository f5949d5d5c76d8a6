"""Pool workers inside the executors of a SparkSession."""

from __future__ import annotations

import functools
import numbers
import os
import secrets
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from cryptography import x509
from pyspark.sql import DataFrame, SparkSession

from insitu._addresses import Address, Folder
from insitu._arguments import to_names
from insitu._array import Array
from insitu._errors import Error, UnavailableError, plan_error
from insitu._graph import write_program
from insitu._pool_data import open_table
from insitu._session import Session
from insitu._source import located, warn
from insitu._table import Table
from insitu._tensors import unpack, unpack_result
from insitu.spark import _tasks
from insitu.spark._executor import WorkerSettings
from insitu.spark._leases import Leases
from insitu.spark._rows import FILE_BYTES, Rows
from insitu.spark._schemas import arrow_schema, spark_schema
from insitu.v1.program_pb2 import Program, Sink
from insitu.v1.value_pb2 import ColumnSchema, Value


class Pool:
    """Runs a session's programs on DataFrames' rows, with a worker in each executor that has some.

    The workers serve only the session's analyst. They end on `close()`, with their executor, and
    with this process. Threads may share it.
    """

    __module__ = "insitu.spark"

    def __init__(
        self,
        session: Session,
        spark: SparkSession,
        *,
        identity: Folder | None = None,
        address: str | None = None,
        memory_mb: int = 256,
        threads: int | None = None,
        driver_port: int = 0,
    ) -> None:
        """Starts no worker yet.

        Args:
            session: From `insitu.connect`.
            spark: A classic SparkSession; Spark Connect's will not do.
            identity: A folder on each executor, with a key and a certificate of the role `pool`.
                None only for a session in plain text.
            address: The coordinator's "host:port" as executors reach it; by default the session's.
            memory_mb: Each worker's budget for what it keeps in memory.
            threads: Each worker's; by default spark.executor.cores, if that is set.
            driver_port: Where executors reach this object, at spark.driver.host. 0 is any port.
        """
        if not isinstance(session, Session):
            raise plan_error(
                f"a Pool takes an insitu.Session first, not a {type(session).__name__}"
            )
        if not isinstance(spark, SparkSession):
            given = f"{type(spark).__module__}.{type(spark).__name__}"
            raise plan_error(f"a Pool takes a classic SparkSession second, not a {given}")
        self._coordinator = session._coordinator
        self._spark = spark
        conf = spark.sparkContext.getConf()
        config = _worker_config(session, identity, address)
        config["pool"]["memory_mb"] = _whole("memory_mb", memory_mb, 0)
        if threads is not None:
            config["threads"] = _whole("threads", threads, 1)
        elif cores := conf.get("spark.executor.cores"):
            config["threads"] = int(cores)
        host = conf.get("spark.driver.host", "localhost")
        bound = conf.get("spark.driver.bindAddress", host)
        self._leases = Leases(bound.strip("[]"), _whole("driver_port", driver_port, 0))
        driver = (host.strip("[]"), self._leases.port)
        self._settings = WorkerSettings(secrets.token_hex(4), driver, self._leases.token, config)

    def table(self, frame: DataFrame) -> Table:
        """Has Spark compute the DataFrame now, and hand each partition to its executor's worker."""
        self._check_open()
        if not isinstance(frame, DataFrame):
            given = f"{type(frame).__module__}.{type(frame).__name__}"
            raise plan_error(f"table takes a Spark DataFrame, not a {given}")
        if frame.isStreaming:
            raise plan_error("a streaming DataFrame has no end; call table in foreachBatch")
        return open_table(self._coordinator, Rows(frame, self._settings, self._leases), None)

    def to_dataframe(
        self, value: Table | Array, columns: str | Iterable[str] | None = None
    ) -> DataFrame:
        """A lazy DataFrame of a table, or of an array with one or two axes, made row by row.

        The aggregates that it needs are computed now. Spark computes the rows from the source
        DataFrame whenever it needs them, even once this Pool and the session are closed.

        Args:
            value: Its rows must come from one of this Pool's tables.
            columns: Names for an array's columns; by default "value", or "0", "1" and so on.
        """
        self._check_open()
        sources = self._sources(value)
        if columns is not None and isinstance(value, Table):
            raise plan_error("columns= names an array's columns; a table has its own")
        names = [] if columns is None else to_names(columns, "columns")
        sink = Sink(export_task=Sink.Export(), columns=names)
        decoders = [unpack_result, _decode_columns, unpack_result]
        task, result_columns, source_id = self._coordinator.run(
            [value._output], decoders, None, sink
        )
        ids = {self._coordinator.uploads.id_of(rows): rows for rows in sources}
        source = ids.get(int(source_id))
        if source is None:
            raise plan_error("the rows of this value do not come from a table of this Pool")
        schema = spark_schema(result_columns)
        shared = self._spark.sparkContext.broadcast(task.tobytes())
        run = functools.partial(
            _tasks.run_exported, shared, source.schema, arrow_schema(schema), FILE_BYTES
        )
        return source.frame.mapInArrow(run, schema)

    def close(self) -> None:
        """Ends the workers, and waits until their files are gone. Its tables stop working."""
        if silent := self._leases.close():
            warn(f"{', '.join(sorted(silent))} did not answer, and may still have files")

    def __enter__(self) -> Pool:  # noqa: PYI034
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def _check_open(self) -> None:
        if self._leases.is_closed:
            raise UnavailableError(located("this Pool is closed"))

    def _sources(self, value: object) -> list[Rows]:
        if not isinstance(value, Table | Array):
            raise plan_error(
                f"to_dataframe takes a lazy table or array, not a {type(value).__name__}"
            )
        used = write_program([value._output], Program()).pool_data()
        ours = [data for data in used if isinstance(data, Rows) and data.leases is self._leases]
        if not ours:
            raise plan_error(
                "the rows of this value do not come from a table of this Pool, or were persisted"
            )
        return ours


def _worker_config(session: Session, identity: object, address: str | None) -> dict[str, Any]:
    channel = session._coordinator.channel
    coordinator = channel.address if address is None else Address.parse(address)
    config: dict[str, Any] = {"coordinator": str(coordinator)}
    if channel.identity is None:
        if identity is not None:
            raise Error(located("the session is in plain text, so its Pool takes no identity"))
        # The analyst has allowed as much for the session.
        beyond = not channel.address.is_loopback()
        plain = {"plaintext": True, "plaintext_beyond_loopback": beyond}
        return {**config, **plain, "pool": {"only_for": ""}}
    if not isinstance(identity, str | os.PathLike) or not os.fspath(identity):
        raise Error(
            located(
                "identity must be a folder on the executors, with a certificate of the role "
                f"'pool', not {identity!r}"
            )
        )
    analyst = _name_in(channel.identity / "cert.pem")
    return {**config, "identity": os.fspath(identity), "pool": {"only_for": analyst}}


def _name_in(path: Path) -> str:
    try:
        subject = x509.load_pem_x509_certificate(path.read_bytes()).subject
        return str(subject.get_attributes_for_oid(x509.NameOID.COMMON_NAME)[0].value)
    except (OSError, ValueError, IndexError) as failure:
        raise Error(located(f"cannot read the analyst's name in {path}: {failure}")) from None


def _whole(name: str, number: object, least: int) -> int:
    if isinstance(number, bool) or not isinstance(number, numbers.Integral) or int(number) < least:
        raise Error(located(f"{name} must be a whole number from {least} up, not {number!r}"))
    return int(number)


def _decode_columns(value: Value, chunks: Iterator[bytes]) -> list[ColumnSchema]:
    for column in value.table.columns:
        unpack(column.values, chunks)
        unpack(column.missing, chunks)
    return [column.schema for column in value.table.columns]
