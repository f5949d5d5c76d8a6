"""Times k-means over two one-thread workers, beside scikit-learn's on the pooled array."""

import argparse
import tempfile
import warnings
from pathlib import Path

import numpy as np
from sklearn.cluster import KMeans
from threadpoolctl import threadpool_limits

import insitu
from _figures import report
from _study import SITES, write_sites
from _timing import compare, timed

# For the moments, and for the sizes of the final clusters.
OTHER_ROUNDS = 2


def main() -> None:
    parser = argparse.ArgumentParser(prog="scripts/bench kmeans", description=__doc__)
    parser.add_argument("--rows", type=int, default=1_000_000)
    parser.add_argument("--columns", type=int, default=50)
    parser.add_argument("--clusters", type=int, default=16)
    parser.add_argument("--iterations", type=int, default=20)
    parser.add_argument("--repeats", type=int, default=5)
    options = parser.parse_args()
    k, iterations = options.clusters, options.iterations
    if iterations <= 1:
        parser.error("--iterations must be at least 2")

    print(
        f"kmeans: {options.rows:,} x {options.columns} float64, k = {k}, default policy", flush=True
    )
    # Without clusters to find, neither side converges early.
    X = np.random.default_rng(0).standard_normal((options.rows, options.columns))
    columns = {f"x{column}": X[:, column] for column in range(options.columns)}
    init = X[:k] / 10
    warnings.filterwarnings("ignore", "k-means has not converged")

    with (
        tempfile.TemporaryDirectory() as folder,
        insitu.local_cluster(write_sites(columns, Path(folder), "parquet"), threads=1) as cluster,
        threadpool_limits(SITES),
    ):
        table = cluster.connect().table("points")

        def ours(most: int) -> insitu.stats.Clustering:
            return insitu.stats.kmeans(table, k, init=init, max_iter=most, tol=0, progress=False)

        def theirs(most: int) -> KMeans:
            return KMeans(k, init=init, n_init=1, max_iter=most, tol=0, algorithm="lloyd").fit(X)

        found, expected = ours(iterations), theirs(iterations)
        np.testing.assert_allclose(found.centers, expected.cluster_centers_, rtol=0, atol=1e-9)
        if not found.n_iter == expected.n_iter_ == iterations:
            parser.error("the clusters converged early; use more rows or fewer iterations")
        medians = compare(
            {
                "insitu": timed(lambda: ours(iterations)),
                "scikit-learn": timed(lambda: theirs(iterations)),
                "insitu once": timed(lambda: ours(1)),
                "scikit-learn once": timed(lambda: theirs(1)),
            },
            options.repeats,
        )

    # The difference leaves out what a call does once, such as checking and centring the array.
    each = {
        name: (medians[name] - medians[f"{name} once"]) / (iterations - 1)
        for name in ("insitu", "scikit-learn")
    }
    for name, seconds in each.items():
        print(f"  {name}: {seconds * 1000:.1f} ms an iteration")
    speedup = each["scikit-learn"] / each["insitu"]
    report(f"k-means: {speedup:.2f} x as fast an iteration as scikit-learn", "1 x", speedup >= 1)
    rounds = (found.run.rounds - OTHER_ROUNDS) / iterations
    report(f"k-means: {rounds:g} round trip an iteration", "1", rounds == 1)


if __name__ == "__main__":
    main()
