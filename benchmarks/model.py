"""Times a model's mean score over two one-thread workers, beside ONNX Runtime on pooled rows."""

import argparse
import functools
import tempfile
import warnings
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import onnxruntime
from numpy.typing import NDArray
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier
from sklearn.exceptions import ConvergenceWarning
from sklearn.linear_model import LogisticRegression
from sklearn.neural_network import MLPClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import insitu
from _figures import report
from _study import SITES, write_sites
from _timing import compare, fastest, timed

TARGET_RATIO = 0.9
TRAINING_ROWS = 5000
BATCH_ROWS = (1024, 8192, 65_536)
TRIAL_REPEATS = 3
DEFAULT_ROWS = {"forest": 100_000, "mlp": 500_000, "logistic": 2_000_000}
ESTIMATORS = {
    "forest": RandomForestClassifier(100, max_depth=10, random_state=0),
    "mlp": MLPClassifier((256, 128), max_iter=10, random_state=0),
    "logistic": make_pipeline(StandardScaler(), LogisticRegression()),
}


def export(estimator: Any, X: NDArray[np.float32]) -> bytes:
    """Without ZipMap, whose Python dicts would slow the peer down."""
    y = (X[:, 0] * X[:, -1] + X.sum(axis=1) / np.sqrt(X.shape[1]) > 0).astype(np.int64)
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", ConvergenceWarning)
        estimator.fit(X, y)
    return to_onnx(estimator, X[:1], options={"zipmap": False}).SerializeToString()


def open_session(model: bytes, threads: int) -> onnxruntime.InferenceSession:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    return onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])


def pooled_mean(
    session: onnxruntime.InferenceSession,
    X: NDArray[np.float32],
    batch_rows: int,
    map_batches: Callable[..., Any] = map,
) -> float:
    def total(start: int) -> float:
        [scores] = session.run(["probabilities"], {"X": X[start : start + batch_rows]})
        return float(scores[:, 1].sum(dtype=np.float64))

    return sum(map_batches(total, range(0, len(X), batch_rows))) / len(X)


def peer_setups(
    model: bytes, X: NDArray[np.float32], pool: ThreadPoolExecutor
) -> dict[str, Callable[[], float]]:
    """The ordinary ways to keep both cores busy in one process."""
    cores = SITES
    parallel, serial = open_session(model, cores), open_session(model, 1)
    setups = {f"whole array, {cores} threads": functools.partial(pooled_mean, parallel, X, len(X))}
    for rows in BATCH_ROWS:
        setups[f"batches of {rows}, {cores} threads"] = functools.partial(
            pooled_mean, parallel, X, rows
        )
        setups[f"batches of {rows}, {cores} callers of 1 thread"] = functools.partial(
            pooled_mean, serial, X, rows, pool.map
        )
    return setups


def time_scoring(
    name: str, ours: Callable[[], float], setups: dict[str, Callable[[], float]], repeats: int
) -> None:
    theirs = {f"ONNX Runtime, {setup}": timed(run) for setup, run in setups.items()}
    best = fastest(theirs, min(repeats, TRIAL_REPEATS))
    expected = theirs[best]()[1]
    medians = compare(
        {"insitu": timed(ours), best: theirs[best]},
        repeats,
        lambda result: np.testing.assert_allclose(result, expected, rtol=1e-5),
    )
    ratio = medians[best] / medians["insitu"]
    measured = f"{name}: {ratio:.2f} x ONNX Runtime's throughput"
    report(measured, f"{TARGET_RATIO} x", ratio >= TARGET_RATIO)


def lazy_mean(model: insitu.Model, X: insitu.Array) -> float:
    _, scores = model(X.astype("float32"))
    return float(scores[:, 1].mean().compute())


def measure(name: str, rows: int, width: int, repeats: int) -> None:
    version = onnxruntime.__version__
    print(f"model {name}: {rows:,} x {width} float32, ONNX Runtime {version}", flush=True)
    X = np.random.default_rng(0).standard_normal((rows, width), np.float32)
    model = export(ESTIMATORS[name], X[:TRAINING_ROWS])
    columns = {f"x{column}": X[:, column] for column in range(width)}
    with (
        tempfile.TemporaryDirectory() as folder,
        ThreadPoolExecutor(SITES) as pool,
        insitu.local_cluster(
            write_sites(columns, Path(folder), "parquet"),
            policy={"mode": "aggregate", "allow": ["models"]},
            threads=1,
        ) as cluster,
    ):
        session = cluster.connect()
        sharded = session.table("points")[list(columns)].to_array()
        ours = functools.partial(lazy_mean, session.load_model(model), sharded)
        time_scoring(name, ours, peer_setups(model, X, pool), repeats)


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench model", description=__doc__)
    parser.add_argument("--rows", type=int, help=f"by default {DEFAULT_ROWS}")
    parser.add_argument("--columns", type=int, default=30)
    parser.add_argument("--repeats", type=int, default=9)
    parser.add_argument("--models", nargs="+", choices=ESTIMATORS, default=list(ESTIMATORS))
    options = parser.parse_args()
    for name in options.models:
        measure(name, options.rows or DEFAULT_ROWS[name], options.columns, options.repeats)


if __name__ == "__main__":
    main()
