"""The functions that Spark runs on each partition, in its executors."""

import itertools
import secrets
import shutil
import subprocess
import tempfile
from collections.abc import Iterable, Iterator
from pathlib import Path

import pyarrow as pa
from pyspark import Broadcast

from insitu._programs import daemon_environment
from insitu.spark import _keeper
from insitu.spark._executor import (
    ExecutorError,
    WorkerSettings,
    find_worker_program,
    local_directory,
    worker_folder,
)

HANDED_OVER = "worker string, path string"


def hand_over(
    settings: WorkerSettings,
    handover: str,
    schema: pa.Schema,
    file_bytes: int,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """Writes the batches where the executor's worker reads them, and yields the files in order.

    Each attempt has files of its own, and Spark reports those of one attempt.
    """
    batches = iter(batches)
    first = next(batches, None)
    if first is None:
        return
    worker = worker_folder(settings)
    attempt = worker / _keeper.ROWS / handover / secrets.token_hex(8)
    # Without `parents`, which would bring back the folder of a worker that has ended.
    attempt.parent.mkdir(exist_ok=True)
    attempt.mkdir()
    try:
        names = (attempt / f"{number}.arrow" for number in itertools.count())
        files = _write_files(itertools.chain([first], batches), schema, file_bytes, names)
        paths = [str(path) for path in files]
    except BaseException:
        shutil.rmtree(attempt, ignore_errors=True)
        raise
    yield pa.record_batch({"worker": [worker.name] * len(paths), "path": paths})


def hand_over_schema(
    settings: WorkerSettings, handover: str, schema: pa.Schema, _batches: object
) -> Iterator[pa.RecordBatch]:
    """For a DataFrame without rows, which may have no partition either."""
    return hand_over(settings, handover, schema, 1, [pa.RecordBatch.from_pylist([], schema)])


def run_exported(
    task: "Broadcast[bytes]",
    schema: pa.Schema,
    result_schema: pa.Schema,
    file_bytes: int,
    batches: Iterable[pa.RecordBatch],
) -> Iterator[pa.RecordBatch]:
    """Runs an exported pass on a file of batches at a time."""
    program = find_worker_program()
    with tempfile.TemporaryDirectory(prefix="insitu-", dir=local_directory()) as name:
        task_file, rows, results = (Path(name, each) for each in ("task", "in.arrow", "out.arrow"))
        task_file.write_bytes(task.value)
        for _ in _write_files(batches, schema, file_bytes, itertools.repeat(rows)):
            ended = subprocess.run(
                [program, "--task", task_file, "--input", rows, "--output", results],
                stdin=subprocess.DEVNULL,
                capture_output=True,
                env=daemon_environment(),
                check=False,
            )
            if ended.returncode != 0:
                cause = ended.stderr.decode(errors="replace").rpartition("insitu-worker: ")[2]
                cause = cause.strip() or f"exit status {ended.returncode}"
                raise ExecutorError(f"insitu-worker could not compute the rows: {cause}")
            with pa.OSFile(str(results)) as file:
                reader = pa.ipc.open_file(file)
                for number in range(reader.num_record_batches):
                    yield _as(reader.get_batch(number), result_schema)
            results.unlink()


def _write_files(
    batches: Iterable[pa.RecordBatch], schema: pa.Schema, file_bytes: int, paths: Iterator[Path]
) -> Iterator[Path]:
    """Yields each file once it is complete. It ends with the batch that fills it."""
    batches = iter(batches)
    for first in batches:
        path, size = next(paths), 0
        with pa.OSFile(str(path), "wb") as file, pa.ipc.new_file(file, schema) as writer:
            for batch in itertools.chain([first], batches):
                writer.write_batch(_as(batch, schema))
                size += batch.nbytes
                if size >= file_bytes:
                    break
        yield path


def _as(batch: pa.RecordBatch, schema: pa.Schema) -> pa.RecordBatch:
    """Takes the columns by position. A value that does not fit its type is an error."""
    return batch.rename_columns(schema.names).cast(schema)
