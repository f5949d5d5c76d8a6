"""Linear and logistic regression, k-means and PCA beside SystemDS, and over a slow link."""

import contextlib
import warnings
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

import insitu
from _delaying_proxy import delaying_proxy
from _figures import report, report_speedup
from _peer import Peer, add_alone_option, start_peer
from _study import SITES, Study, cluster_with, equal_to, new_study, size_options
from _timing import compare, milliseconds, timed

ROUND_TRIP_SECONDS = 0.05
CLUSTERS, ITERATIONS, COMPONENTS = 10, 10, 5
# Every contender's answer must be this close to the exact one, relative to its largest element.
ACCURACY = 1e-6
TOLERANCES = [10.0**-power for power in range(3, 13)]
JVM_OPTIONS = ["-Xmx6g", "-Xms6g", "-XX:+UseParallelGC"]


@dataclass
class Fit:
    # Gives the answer, and the number of iterations.
    ours: Callable[[insitu.Table], tuple[Any, int]]
    exact: np.ndarray
    # A peer's method, and its arguments. None stands for a tolerance, which is then searched.
    theirs: tuple[Any, ...]


def exact_logistic(X: np.ndarray, y: np.ndarray) -> np.ndarray:
    w = np.zeros(X.shape[1])
    for _ in range(8):
        p = 1 / (1 + np.exp(-X @ w))
        scaled = X * np.sqrt(p * (1 - p))[:, None]
        w += np.linalg.solve(scaled.T @ scaled, X.T @ (y - p))
    return w


def exact_centres(X: np.ndarray, centres: np.ndarray) -> np.ndarray:
    for _ in range(ITERATIONS):
        nearest = ((centres**2).sum(axis=1) - 2 * X @ centres.T).argmin(axis=1)
        members = np.eye(CLUSTERS)[nearest]
        centres = members.T @ X / members.sum(axis=0)[:, None]
    return centres


def fits_of(study: Study) -> dict[str, Fit]:
    X, columns, quiet = study.X, study.predictors, {"progress": False}
    init = X[:CLUSTERS] / 10

    def glm(response: str, family: str, table: insitu.Table) -> tuple[Any, int]:
        fit = insitu.stats.glm(f"{response} ~ 0 + {' + '.join(columns)}", table, family, **quiet)
        return fit.params.to_numpy(), fit.iterations

    def kmeans(table: insitu.Table) -> tuple[Any, int]:
        options = {"init": init, "max_iter": ITERATIONS, "tol": 0}
        found = insitu.stats.kmeans(table, CLUSTERS, columns, **options, **quiet)
        return found.centers.to_numpy(), found.n_iter

    def pca(table: insitu.Table) -> tuple[Any, int]:
        return insitu.stats.pca(table, COMPONENTS, columns, **quiet).components.to_numpy(), 0

    return {
        "linear regression": Fit(
            lambda table: glm("amount", "gaussian", table),
            np.linalg.solve(X.T @ X, X.T @ study.amount),
            ("linear",),
        ),
        "logistic regression": Fit(
            lambda table: glm("y", "binomial", table),
            exact_logistic(X, study.y),
            ("logistic", None),
        ),
        "k-means": Fit(kmeans, exact_centres(X, init), ("kmeans", init, ITERATIONS)),
        "PCA": Fit(pca, np.linalg.eigh(np.cov(X.T))[1].T[::-1][:COMPONENTS], ("pca", COMPONENTS)),
    }


def check_of(fit: Fit) -> Callable[[Any], None]:
    """A component's sign means nothing."""
    unsigned = np.abs if fit.theirs[0] == "pca" else np.asarray
    return lambda answer: equal_to(unsigned(fit.exact), ACCURACY)(unsigned(answer))


def call_for(peer: Peer, fit: Fit) -> tuple[Any, ...]:
    """With the loosest tolerance that is accurate enough, which is the peer's fastest."""
    if fit.theirs[-1] is not None:
        return fit.theirs
    for tolerance in TOLERANCES:
        call = (*fit.theirs[:-1], tolerance)
        with contextlib.suppress(AssertionError):
            check_of(fit)(peer.call(*call)[1])
            return call
    raise SystemExit(f"No tolerance makes the peer's {fit.theirs[0]} accurate enough.")


def time_fit(
    name: str, fit: Fit, tables: dict[str, insitu.Table], peers: dict[str, Peer], turns: int
) -> None:
    print(name, flush=True)
    calls = {peer: call_for(peers[peer], fit) for peer in peers}
    contenders = {side: timed(lambda t=table: fit.ours(t)[0]) for side, table in tables.items()}
    contenders |= {peer: peers[peer].doing(*call) for peer, call in calls.items()}
    medians = compare(contenders, turns, check_of(fit))
    if peers:
        slowest = peers["SystemDS"].call("slowest_instructions", *calls["SystemDS"])[1]
        print(f"  in SystemDS: {slowest}")
        report_speedup(name, "SystemDS", medians["SystemDS"] / medians["insitu"], 3)
    iterations = fit.ours(tables["insitu"])[1]
    limit = 1.2 * (iterations + 2) * ROUND_TRIP_SECONDS + medians["insitu"]
    slow = medians["insitu, 50 ms away"]
    measured = f"{name}, 50 ms away: {milliseconds(slow)} ms for {iterations} iterations"
    report(measured, f"at most {milliseconds(limit)} ms", slow <= limit)


@contextlib.contextmanager
def new_peers(study: Study) -> Iterator[dict[str, Peer]]:
    """SystemDS's workers grow with every call, and slow down as their heaps fill."""
    with (
        start_peer("systemds_federation", JVM_OPTIONS) as systemds,
        start_peer("pooled", study.files()) as pooled,
    ):
        systemds.call("write_binary", study.files())
        yield {"SystemDS": systemds, "scikit-learn, pooled": pooled}


def main() -> None:
    parser = size_options("fits", __doc__, rows=250_000, turns=5)
    add_alone_option(parser)
    options = parser.parse_args()
    print(f"{options.rows:,} x {options.columns} float64, on {SITES} sites of one thread")
    # The rows have no clusters, so that no contender converges early.
    warnings.filterwarnings("ignore", "k-means has not converged")
    with new_study(options.rows, options.columns) as study, contextlib.ExitStack() as stack:
        sites = study.sites()
        far = {"proxy": stack.enter_context(delaying_proxy(ROUND_TRIP_SECONDS))}
        clusters = {
            "insitu": stack.enter_context(insitu.local_cluster(sites, threads=1)),
            "insitu, 50 ms away": stack.enter_context(cluster_with(sites, far, dial_out=True)),
        }
        tables = {side: cluster.connect().table("points") for side, cluster in clusters.items()}
        for name, fit in fits_of(study).items():
            with contextlib.nullcontext({}) if options.alone else new_peers(study) as peers:
                time_fit(name, fit, tables, peers, options.repeats)


if __name__ == "__main__":
    main()
