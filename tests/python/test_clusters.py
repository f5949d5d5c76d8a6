"""k-means and PCA against scikit-learn on the pooled rows."""

import numpy as np
import pandas as pd
import pytest
from sklearn.cluster import KMeans
from sklearn.decomposition import PCA
from sklearn.preprocessing import StandardScaler

import insitu
from approval_support import APPROVED, Operator
from cli_support import cli, to
from insitu import stats
from support import PUBLIC, merge_sites, split, write_sites

LENGTHS = {"east": 300, "north": 401, "south": 502}
COLUMNS = list("abcde")


def make_points():
    random = np.random.default_rng(5)
    count = sum(LENGTHS.values())
    blob = np.arange(count) % 6
    # The last blob has two rows at east.
    blob[12:300][blob[12:300] == 5] = 0
    centres = random.normal(0, 8, (6, len(COLUMNS)))
    values = centres[blob] + random.normal(0, 1, (count, len(COLUMNS)))
    frame = pd.DataFrame(values * [1, 2, 3, 1, 0.5], columns=COLUMNS)
    frame.loc[20::37, "c"] = np.nan
    return frame.assign(blob=blob, row=np.arange(count))


POINTS = make_points()
COMPLETE = POINTS.dropna()
X = COMPLETE[COLUMNS].to_numpy()


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    frames = split(POINTS, LENGTHS)
    frames["north"] = frames["north"].iloc[:, ::-1]
    files = write_sites(tmp_path_factory.mktemp("clusters"), "guarded", frames, ".parquet")
    others = {
        site: {
            "open": {"path": own["guarded"], "policy": PUBLIC},
            "gated": {"path": own["guarded"], "policy": APPROVED},
        }
        for site, own in files.items()
    }
    with insitu.local_cluster(merge_sites(files, others), pool=1) as started:
        yield started


@pytest.fixture
def session(cluster):
    with cluster.connect() as connected:
        yield connected


def lloyd(points, init, **options):
    return KMeans(len(init), init=init, n_init=1, algorithm="lloyd", **options).fit(points)


def assert_same_clusters(found, expected):
    np.testing.assert_allclose(found.centers, expected.cluster_centers_, rtol=1e-11, atol=1e-12)
    np.testing.assert_allclose(found.inertia, expected.inertia_, rtol=1e-11)
    assert found.clusters["count_high"].tolist() == np.bincount(expected.labels_).tolist()
    assert found.n_iter == expected.n_iter_


@pytest.mark.parametrize(("k", "tol"), [(1, 1e-4), (4, 0), (9, 1e-4), (19, 0), (40, 1e-3)])
def test_kmeans_equals_scikit_learn(session, k, tol):
    table = session.table("open")
    found = stats.kmeans(table, k, COLUMNS, init=X[:k], tol=tol)
    expected = lloyd(X, X[:k], tol=tol)
    assert_same_clusters(found, expected)
    assert found.converged
    assert found.nobs == found.run.total_rows == len(X)
    labels = pd.Series(expected.labels_, COMPLETE.index).reindex(POINTS.index)
    np.testing.assert_array_equal(found.predict(table).compute(), labels)


def test_an_iteration_is_one_round_trip(session):
    for iterations in (1, 2, 7):
        options = {"max_iter": iterations, "tol": 0}
        with pytest.warns(UserWarning, match="has not converged"):
            found = stats.kmeans(session.table("open"), 12, COLUMNS, init=X[:12], **options)
        assert_same_clusters(found, lloyd(X, X[:12], **options))
        # One more for the moments, and one for the sizes of the final clusters.
        assert found.run.rounds == iterations + 2
        assert not found.converged


def test_kmeans_standardizes_and_matches_init_by_name(session):
    scaler = StandardScaler().fit(X)
    init = COMPLETE[COLUMNS[::-1]][:8]
    found = stats.kmeans(session.table("open"), 8, COLUMNS, init=init, standardize=True)
    expected = lloyd(scaler.transform(X), scaler.transform(X[:8]))
    expected.cluster_centers_ = scaler.inverse_transform(expected.cluster_centers_)
    assert_same_clusters(found, expected)


def test_kmeans_keeps_its_digits_far_from_zero(session):
    far = session.table("open")[COLUMNS].to_array() + 1e9
    found = stats.kmeans(far, 9, init=X[:9] + 1e9)
    expected = lloyd(X, X[:9])
    assert found.clusters["count_low"].tolist() == np.bincount(expected.labels_).tolist()
    np.testing.assert_allclose(found.centers - 1e9, expected.cluster_centers_, atol=1e-5)


@pytest.mark.parametrize("k", [2, 6, 20])
def test_its_own_start_is_as_good_as_kmeans_plus_plus(session, k):
    found = stats.kmeans(session.table("open"), k, COLUMNS, n_init=2, seed=1)
    assert found.inertia < 1.03 * KMeans(k, n_init=10, random_state=0).fit(X).inertia_
    again = stats.kmeans(session.table("open"), k, COLUMNS, n_init=2, seed=1)
    pd.testing.assert_frame_equal(again.centers, found.centers, check_exact=True)


@pytest.mark.parametrize("secure", [False, True])
def test_a_small_cell_is_withheld_and_marked(cluster, secure):
    warning = pytest.warns(UserWarning, match=r"withheld small cells .* cluster\(s\) 5\.")
    with cluster.connect(secure_aggregation=secure) as session, warning:
        found = stats.kmeans(session.table("guarded"), 6, COLUMNS, init=X[:6])
    released = COMPLETE.drop([5, 11])[COLUMNS].to_numpy()
    expected = lloyd(released, X[:6])
    np.testing.assert_allclose(found.centers, expected.cluster_centers_, rtol=1e-11)
    np.testing.assert_allclose(found.inertia, expected.inertia_, rtol=1e-11)
    assert found.clusters["partial"].tolist() == [False] * 5 + [True]
    last = found.clusters.iloc[5]
    assert last["count_low"] < (COMPLETE["blob"] == 5).sum() <= last["count_high"]
    assert "withheld" in repr(found)


def test_clusters_of_single_rows_are_refused(session):
    with pytest.raises(insitu.PolicyError) as caught:
        stats.kmeans(session.table("guarded"), 300, COLUMNS, init=X[:300])
    assert caught.value.rule == "cells"
    with pytest.raises(insitu.PolicyError, match="shape"):
        stats.kmeans(session.table("guarded"), 2, "a").predict(session.table("guarded")).compute()


def test_an_empty_cluster_stays_where_it_is(session):
    with pytest.warns(UserWarning, match=r"No released row is in cluster\(s\) 1"):
        found = stats.kmeans(session.table("open"), 2, "a", init=[[0], [1e6]])
    np.testing.assert_allclose(found.centers["a"], [POINTS["a"].mean(), 1e6])


@pytest.mark.parametrize(("secure", "standardize"), [(False, False), (False, True), (True, False)])
def test_pca_equals_scikit_learn(cluster, secure, standardize):
    points = StandardScaler().fit_transform(X) if standardize else X
    expected = PCA(3, svd_solver="full").fit(points)
    with cluster.connect(secure_aggregation=secure) as session:
        found = stats.pca(session.table("guarded"), 3, COLUMNS, standardize=standardize)
    for name in ("components", "explained_variance", "explained_variance_ratio", "singular_values"):
        np.testing.assert_allclose(getattr(found, name), getattr(expected, f"{name}_"), rtol=1e-10)
    assert (found.nobs, found.run.rounds) == (len(X), 2)
    assert "PC3" in found.summary().as_html()
    with cluster.connect() as session:
        scores = found.transform(session.table("open").dropna()).compute()
    np.testing.assert_allclose(scores, expected.transform(points), atol=1e-10)


@pytest.mark.parametrize("where", ["one site", "an empty site", "the pool"])
def test_other_placements_of_the_rows(session, where):
    first = 701 if where == "one site" else 300
    table = session.table("guarded", sites=["south"] if where == "one site" else None)
    rows = POINTS.loc[first:, COLUMNS]
    data = table[table["row"] >= first][COLUMNS]
    if where == "the pool":
        data = session.scatter(rows.to_numpy())
    assert_same_clusters(stats.kmeans(data, 6, init=X[:6]), lloyd(rows.dropna().to_numpy(), X[:6]))
    expected = PCA(svd_solver="full").fit(rows.dropna())
    np.testing.assert_allclose(stats.pca(data).components, expected.components_, atol=1e-10)


def test_two_approvals_serve_every_iteration(cluster, session):
    table = session.table("gated")[COLUMNS]
    hashes = stats.kmeans.dry_run(table, 4).hashes
    assert len(hashes) == 2
    hashes += stats.pca.dry_run(table).hashes
    with pytest.raises(insitu.PolicyError, match="approval"):
        stats.kmeans(table, 4)
    for site in LENGTHS:
        Operator(cluster, site).run(*hashes)
    assert stats.kmeans(table, 4, seed=9).run.rounds > 4
    assert stats.pca(table).nobs == len(X)


def test_the_command_line_takes_plain_options(cluster):
    words = ("--dataset", "guarded", "--set", "k=1", "--set", 'columns=["row"]')
    assert f"{POINTS['row'].mean():g}" in str(cli("stats", "kmeans", *to(cluster), *words))


@pytest.mark.parametrize(
    ("call", "error", "words"),
    [
        (lambda t: stats.kmeans(t, 0), insitu.PlanError, "`k`"),
        (lambda t: stats.kmeans(t, 2, "a", init=[[1, 2], [3, 4]]), insitu.PlanError, "`init`"),
        (lambda t: stats.kmeans(t, 1, "a", init=[[np.inf]]), insitu.PlanError, "`init`"),
        (lambda t: stats.kmeans(t[t["row"] < 3], 4), insitu.DataError, "at least 4 row"),
        (lambda t: stats.kmeans(t.assign(z=t["a"] / 0), 2), insitu.DataError, "`z` holds an inf"),
        (lambda t: stats.pca(t, 3, ["a", "b"]), insitu.PlanError, "`n_components`"),
        (lambda t: stats.pca(t.assign(z=0.1), 1, "z"), insitu.DataError, "constant"),
    ],
)
def test_a_wrong_call_names_its_cause(session, call, error, words):
    with pytest.raises(error, match=rf"test_clusters.py:\d+.*{words}"):
        call(session.table("open"))


def test_the_op_finds_the_nearest_finite_centre(cluster):
    random = np.random.default_rng(0)
    with cluster.workers["east"].connect() as worker:
        for rows, width, k in [(0, 2, 1), (1, 1, 1), (7, 3, 17), (5000, 9, 33)]:
            x, centres = random.normal(size=(rows, width)), random.normal(size=(k, width))
            distances = ((x[:, None] - centres) ** 2).sum(axis=2)
            nearest, least = worker.execute("clusters.nearest", x, centres)
            np.testing.assert_array_equal(nearest, distances.argmin(axis=1))
            np.testing.assert_allclose(least, distances.min(axis=1), rtol=1e-14)
        x, centres = np.array([[1], [np.nan], [np.inf]]), np.array([[np.nan], [3], [np.inf]])
        found = worker.execute("clusters.nearest", x, centres)
        np.testing.assert_array_equal(found, [[1, np.nan, np.nan], [4, np.nan, np.nan]])
        assert np.isnan(worker.execute("clusters.nearest", x, centres[:1])).all()
        for wrong in (np.ones((2, 2)), np.ones((0, 1)), np.ones(1)):
            with pytest.raises(insitu.PlanError, match="centres"):
                worker.execute("clusters.nearest", x, wrong)
