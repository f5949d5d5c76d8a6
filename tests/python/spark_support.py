"""A real Spark cluster on loopback, and what the tests need to see inside its executors."""

import contextlib
import importlib.util
import os
import shutil
import sys
from pathlib import Path

import pytest

from support import is_running

# JVMs that start quickly and stay small.
JVM_OPTIONS = "-XX:TieredStopAtLevel=1 -XX:+UseSerialGC -XX:-UsePerfData"
# Spark fails a job that would bring the driver more than this.
MOST_BYTES_TO_DRIVER = 1 << 20


def require_spark():
    """Call it before importing PySpark."""
    if importlib.util.find_spec("pyspark") and shutil.which("java"):
        return
    message = "needs PySpark and Java, which scripts/test installs"
    if os.environ.get("INSITU_REQUIRE_TEST_TOOLS"):
        pytest.fail(message)
    pytest.skip(message, allow_module_level=True)


@contextlib.contextmanager
def spark_cluster(folder):
    """Two executors, each a JVM with one core. All of Spark's files are in `folder`."""
    import pyspark  # noqa: PLC0415

    # Executors work in SPARK_HOME, which would otherwise be the installed package.
    home, local = folder / "home", folder / "local"
    home.mkdir()
    local.mkdir()
    for name in ("bin", "jars", "python"):
        (home / name).symlink_to(Path(pyspark.__file__).parent / name)
    variables = {
        "SPARK_HOME": home,
        "SPARK_LOCAL_DIRS": local,
        "SPARK_LOCAL_IP": "127.0.0.1",
        "SPARK_LOCAL_HOSTNAME": "127.0.0.1",
        "PYSPARK_PYTHON": sys.executable,
    }
    settings = {
        "spark.master": "local-cluster[2,1,1024]",
        "spark.ui.enabled": "false",
        "spark.ui.showConsoleProgress": "false",
        "spark.driver.maxResultSize": MOST_BYTES_TO_DRIVER,
        "spark.driver.extraJavaOptions": f"{JVM_OPTIONS} -Djava.io.tmpdir={local}",
        "spark.executor.extraJavaOptions": f"{JVM_OPTIONS} -Djava.io.tmpdir={local}",
        "spark.executor.cores": "1",
        "spark.cores.max": "2",
        "spark.scheduler.minRegisteredResourcesRatio": "1",
        "spark.scheduler.maxRegisteredResourcesWaitingTime": "300s",
        "spark.sql.shuffle.partitions": "4",
        "spark.sql.session.timeZone": "Asia/Tokyo",
        "spark.sql.warehouse.dir": str(folder / "warehouse"),
    }
    with pytest.MonkeyPatch.context() as patch:
        for name, value in variables.items():
            patch.setenv(name, str(value))
        spark = pyspark.sql.SparkSession.builder.config(map=settings).getOrCreate()
        gateway = pyspark.SparkContext._gateway
        try:
            yield spark
        finally:
            spark.stop()
            gateway.shutdown()
            # The driver's JVM ends with its input.
            gateway.proc.communicate()


def executors(spark):
    """By the id of its JVM, each executor's local directory, as its own tasks find them."""

    def look(_):
        pid = os.getpid()
        while Path(f"/proc/{pid}/comm").read_text() != "java\n":
            pid = int(Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()[1])
        return [(pid, os.environ["SPARK_LOCAL_DIRS"])]

    # A barrier has both tasks run at once, so they cannot share an executor.
    found = spark.sparkContext.range(2, numSlices=2).barrier().mapPartitions(look).collect()
    return {pid: Path(folder) for pid, folder in found}


def worker_processes(folder):
    """By the folder of its configuration, the ids of each worker in `folder` and of its keeper."""
    found = {}
    for process in Path("/proc").glob("[0-9]*"):
        with contextlib.suppress(OSError):
            words = os.fsdecode((process / "cmdline").read_bytes()).split("\0")
            if words[1:2] == ["--config"] and folder in Path(words[2]).parents:
                found[Path(words[2]).parent] = (int(process.name), int(words[4]))
    return {folder: pids for folder, pids in found.items() if is_running(pids[0])}
