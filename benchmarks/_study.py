"""The rows that the benchmarks work on, and insitu's sites for them."""

import argparse
import contextlib
import tempfile
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.csv
import pyarrow.parquet
from numpy.typing import NDArray

import insitu
from _programs import gradient
from _timing import Contender, timed

SITES = 2
# What a worker may hold beside its data.
MEMORY_ALLOWANCE_MB = 150
_WRITERS = {"parquet": pyarrow.parquet.write_table, "csv": pyarrow.csv.write_csv}


def size_options(name: str, purpose: str | None, rows: int, turns: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(prog=f"scripts/bench {name}", description=purpose)
    parser.add_argument("--rows", type=int, default=rows)
    parser.add_argument("--columns", type=int, default=100)
    parser.add_argument("--repeats", type=int, default=turns)
    return parser


def write_sites(
    columns: Mapping[str, NDArray[Any]], folder: Path, file_format: str, count: int = SITES
) -> dict[str, Any]:
    """The `sites` of local_cluster, each with an equal run of the rows as `points`."""
    sites = {}
    for position in range(count):
        share = {name: np.array_split(v, count)[position] for name, v in columns.items()}
        path = folder / f"site-{position}-of-{count}.{file_format}"
        _WRITERS[file_format](pa.table(share), path)
        sites[f"site-{position}"] = {"points": path}
    return sites


class Study:
    """Normal predictors X, an outcome y from a logistic model with weights w, and a linear one."""

    def __init__(self, rows: int, columns: int, folder: Path) -> None:
        random = np.random.default_rng(0)
        self.folder = folder
        self.X = random.standard_normal((rows, columns))
        self.w = random.standard_normal(columns) / np.sqrt(columns)
        self.y = random.binomial(1, 1 / (1 + np.exp(-self.X @ self.w))).astype(np.float64)
        self.amount = self.X @ self.w + random.standard_normal(rows)
        self.predictors = [f"x{column}" for column in range(columns)]

    def sites(self, file_format: str = "parquet", count: int = SITES) -> dict[str, Any]:
        columns = dict(zip(self.predictors, self.X.T, strict=True))
        outcomes = {"y": self.y, "amount": self.amount}
        return write_sites(columns | outcomes, self.folder, file_format, count)

    def files(self) -> dict[str, str]:
        """The pooled arrays as .npy files, for peers."""
        paths = {name: self.folder / f"{name}.npy" for name in ("X", "y", "amount")}
        for name, path in paths.items():
            if not path.exists():
                np.save(path, getattr(self, name))
        return {name: str(path) for name, path in paths.items()}

    def operands(self, session: insitu.Session) -> tuple[insitu.Array, insitu.Array, NDArray[Any]]:
        table = session.table("points")
        return table[self.predictors].to_array(), table["y"], self.w


@contextlib.contextmanager
def new_study(rows: int, columns: int) -> Iterator[Study]:
    with tempfile.TemporaryDirectory() as folder:
        yield Study(rows, columns, Path(folder))


def cluster_with(
    sites: Mapping[str, Any], keys: dict[str, Any], **options: bool
) -> insitu.LocalCluster:
    """With keys for each worker that `local_cluster` does not offer."""
    configs = {
        name: {"name": name, "datasets": own, "threads": 1, **keys} for name, own in sites.items()
    }
    return insitu.LocalCluster(configs, **options)


def bare_cluster(sites: Mapping[str, Any]) -> insitu.LocalCluster:
    return cluster_with(sites, {"audit": False}, tls=False)


def gradient_step(study: Study, session: insitu.Session) -> Contender:
    """Recording the program is part of each step."""
    operands = study.operands(session)
    return timed(lambda: gradient(*operands).compute())


def equal_to(expected: NDArray[Any], tolerance: float = 1e-10) -> Callable[[Any], None]:
    """A check, to within that share of the largest element."""
    allowed = tolerance * abs(expected).max()
    return lambda actual: np.testing.assert_allclose(actual, expected, rtol=0, atol=allowed)
