"""Times a logistic regression over two one-thread workers, beside pooled scikit-learn."""

import argparse
import tempfile
import warnings
from pathlib import Path
from typing import Any

import numpy as np
from sklearn.linear_model import LogisticRegression
from threadpoolctl import threadpool_limits

import insitu
from _figures import report
from _study import SITES, write_sites
from _timing import compare, timed

TARGET_SPEEDUP = 2
# scikit-learn's default, and one that gives the six digits that glm promises.
TOLERANCES = {"default": 1e-4, "tight": 1e-8}


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench glm", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--repeats", type=int, default=7)
    options = parser.parse_args()
    # scikit-learn 1.8 says this of the `C=np.inf` that it recommends.
    warnings.filterwarnings("ignore", "Setting penalty=None")

    print(f"glm: {options.rows:,} x {options.columns} float64, default policy", flush=True)
    random = np.random.default_rng(0)
    X = random.standard_normal((options.rows, options.columns))
    w = random.standard_normal(options.columns) / np.sqrt(options.columns)
    y = random.binomial(1, 1 / (1 + np.exp(0.5 - X @ w))).astype(np.float64)
    predictors = {f"x{column}": X[:, column] for column in range(options.columns)}
    formula = "y ~ " + " + ".join(predictors)
    peers = {
        name: LogisticRegression(C=np.inf, solver="newton-cholesky", tol=tolerance)
        for name, tolerance in TOLERANCES.items()
    }

    with tempfile.TemporaryDirectory() as folder, threadpool_limits(SITES):
        sites = write_sites({**predictors, "y": y}, Path(folder), "parquet")
        with insitu.local_cluster(sites, threads=1) as cluster:
            table = cluster.connect().table("points")

            def run() -> Any:
                return insitu.stats.glm(formula, table, "binomial", progress=False)

            fit = run()
            exact = np.append(peers["tight"].fit(X, y).intercept_, peers["tight"].coef_)
            np.testing.assert_allclose(fit.params, exact, rtol=0, atol=1e-6)
            others = {name: timed(lambda peer=peer: peer.fit(X, y)) for name, peer in peers.items()}
            medians = compare({"insitu": timed(run), **others}, options.repeats)

    for name, peer in peers.items():
        print(f"  {name}: newton-cholesky, tol={peer.tol:g}, {peer.n_iter_[0]} iterations")
        speedup = medians[name] / medians["insitu"]
        measured = f"glm: {speedup:.2f} x as fast as scikit-learn, {name}"
        report(measured, f"{TARGET_SPEEDUP} x", speedup >= TARGET_SPEEDUP)
    rounds = fit.run.rounds
    measured = f"glm: {rounds} round trips for {fit.iterations} iterations"
    report(measured, "1 each, and 1 to finish", rounds == fit.iterations + 1)


if __name__ == "__main__":
    main()
