"""The ops behind `glm`, and what QR lets out of a site."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
import scipy.stats
import statsmodels.api as sm

import insitu
from foreign_ops import record
from support import lift, shard, write_sites

FAMILIES = [
    ("gaussian", "identity", sm.families.Gaussian()),
    ("binomial", "logit", sm.families.Binomial()),
    ("poisson", "log", sm.families.Poisson()),
    ("gamma", "inverse", sm.families.Gamma()),
    ("gamma", "log", sm.families.Gamma(sm.families.links.Log())),
]


def with_positive_pivots(r):
    return r * np.sign(np.diag(r))[:, None]


@pytest.mark.parametrize("shape", [(1000, 7), (5, 5), (40, 1), (300, 130)])
def test_the_triangle_over_sites_equals_numpy(public, shape):
    a = np.random.default_rng(3).standard_normal(shape) * np.logspace(-8, 8, shape[1])
    expected = np.linalg.qr(a, mode="r")
    lengths = np.linalg.norm(a, axis=0)
    r = np.linalg.qr(shard(public, a), mode="r").compute()
    np.testing.assert_allclose(r / lengths, with_positive_pivots(expected) / lengths, atol=1e-13)
    whole = np.linalg.qr(lift(public, a), mode="r").compute()
    np.testing.assert_allclose(whole / lengths, expected / lengths, atol=1e-13)


def tall_matrix(kind, columns):
    random = np.random.default_rng(6)
    a = random.standard_normal((30_000, columns))
    if kind == "nearly dependent":
        a[:, -1] = a[:, 0] + 1e-7 * a[:, -1]
    elif kind == "a little dependent":
        a[:, -1] = a[:, 0] + 0.05 * a[:, -1]
    elif kind == "dependent in most rows":
        a[100:, -1] = a[100:, 0]
    elif kind == "zero in most rows":
        a[100:, -1] = 0
    elif kind in ("huge", "tiny"):
        a[:, 1] *= 1e158 if kind == "huge" else 1e-158
    return a


@pytest.mark.parametrize("columns", [3, 100])
@pytest.mark.parametrize(
    ("kind", "tolerance"),
    [
        ("independent", 1e-13),
        ("a little dependent", 1e-11),
        ("nearly dependent", 1e-7),
        ("dependent in most rows", 1e-11),
        ("zero in most rows", 1e-13),
        ("huge", 1e-13),
        ("tiny", 1e-13),
    ],
)
def test_many_rows_lose_no_digits_to_their_gram_matrix(worker, kind, tolerance, columns):
    a = tall_matrix(kind, columns)
    expected = with_positive_pivots(np.linalg.qr(a, mode="r"))
    [r] = worker.execute("linalg.triangle", a)
    pivots = np.diag(expected)
    np.testing.assert_allclose(r / pivots, expected / pivots, rtol=tolerance, atol=tolerance)


def test_a_sites_partitions_add_up_to_one_triangle(tmp_path):
    a = np.random.default_rng(7).standard_normal((150_000, 3)) + 2
    frames = {"north": pd.DataFrame(a, columns=list("abc"))}
    with insitu.local_cluster(write_sites(tmp_path, "tall", frames)) as cluster:
        r = np.linalg.qr(cluster.connect().table("tall").to_array(), mode="r").compute()
    np.testing.assert_allclose(r, with_positive_pivots(np.linalg.qr(a, mode="r")), rtol=1e-12)


def test_the_triangle_of_dependent_columns_does_not_depend_on_the_rows(public):
    """NumPy's can hold a row of the data. triangle_test.cc checks what a site itself releases."""
    random = np.random.default_rng(4)
    a = random.standard_normal((30, 4))
    a[:, 0], a[:, 2] = 0, a[:, 1]
    assert np.array_equal(np.linalg.qr(a, mode="r")[0], a[0])
    rotated = scipy.stats.ortho_group.rvs(30, random_state=random) @ a
    first, second = (np.linalg.qr(shard(public, x), mode="r").compute() for x in (a, rotated))
    np.testing.assert_allclose(first, second, atol=1e-12)
    np.testing.assert_allclose(first.T @ first, a.T @ a, atol=1e-12)
    assert not first[[0, 2]].any()


def test_the_triangle_of_odd_matrices(worker):
    for shape in [(0, 3), (4, 0), (4, 2)]:
        [r] = worker.execute("linalg.triangle", np.zeros(shape))
        np.testing.assert_array_equal(r, np.zeros((shape[1], shape[1])))
    assert np.isnan(worker.execute("linalg.triangle", np.array([[1, np.inf], [2, 3]]))[0]).all()
    with pytest.raises(insitu.PlanError, match="at most 2048 columns"):
        worker.execute("linalg.triangle", np.zeros((1, 2049)))


def test_a_site_checks_a_triangle_as_it_does_a_gram_matrix(guarded):
    visits = guarded.table("visits")
    for rule, rows in [
        ("min_cell", visits[["age", "rare"]].to_array()),
        ("min_cell", visits[["rare"]].to_array()),
        ("min_rows", visits[visits["id"] < 1005][["age"]].to_array()),
        ("width", visits[["age"]].to_array() * np.ones(24)),
    ]:
        with pytest.raises(insitu.PolicyError) as caught:
            np.linalg.qr(rows, mode="r").compute()
        assert caught.value.rule == rule


def test_secure_aggregation_refuses_a_triangle(default_cluster):
    with default_cluster.connect(secure_aggregation=True) as session:
        rows = session.table("visits")[["age", "event"]].to_array()
        with pytest.raises(insitu.Error, match=r"linalg\.triangle"):
            np.linalg.qr(rows, mode="r").compute()


@pytest.mark.parametrize("intercept", [False, True])
@pytest.mark.parametrize("shape", [(0, 2), (9, 1), (1000, 15), (333, 50), (200, 128)])
def test_the_scaled_gram_matrix_equals_numpy(public, worker, shape, intercept):
    random = np.random.default_rng(6)
    a, factors = random.standard_normal(shape), random.standard_normal(shape[0])
    scaled = (np.c_[np.ones(len(a)), a] if intercept else a) * factors[:, None]
    op = "linalg.scaled_gram"
    [whole] = worker.execute(op, a, factors, intercept=intercept)
    operands = shard(public, a), shard(public, factors)
    [pooled] = record(public, op, *operands, domain="insitu", intercept=intercept)
    for result in (whole, pooled.compute()):
        np.testing.assert_allclose(result, scaled.T @ scaled, rtol=0, atol=1e-10)


@pytest.mark.parametrize("op", ["linalg.scaled_gram", "linalg.extended_product"])
def test_a_site_checks_both_operands_of_a_product(guarded, op):
    visits = guarded.table("visits")
    for rule, a, b in [
        ("min_cell", visits[["age", "rare"]].to_array(), visits["age"]),
        ("min_cell", visits[["age", "id"]].to_array(), visits["rare"]),
        ("width", visits[["age"]].to_array() * np.ones(24), visits["age"]),
    ]:
        with pytest.raises(insitu.PolicyError) as caught:
            record(guarded, op, a, b, domain="insitu")[0].compute()
        assert caught.value.rule == rule


@pytest.mark.parametrize("intercept", [False, True])
def test_a_site_checks_the_columns_of_a_gram_matrix_as_scaled(guarded, intercept):
    """Each operand alone has enough rows, but they share one at each site."""
    visits = guarded.table("visits")
    place = visits["id"] % 60
    a = np.column_stack([visits["age"], visits["age"] * (place <= 10)])
    factors = (place >= 10) * 1.0
    [gram] = record(guarded, "linalg.scaled_gram", a, factors, domain="insitu", intercept=intercept)
    with pytest.raises(insitu.PolicyError) as caught:
        gram.compute()
    assert caught.value.rule == "min_cell"


def test_extended_products_keep_infinities_and_survive_a_passing_overflow(worker):
    a, x = np.array([[np.inf, 1], [1e308, -1e308], [1, 2]]), np.array([4.0, 4.0])
    [residual] = worker.execute("linalg.residual", a, x, np.ones(3))
    assert residual.tolist() == [-np.inf, 1, -11]
    [product] = worker.execute("linalg.extended_product", a.T, x)
    assert product.tolist() == [np.inf, 0, 12]


@pytest.mark.parametrize("shape", [(9, 5), (19, 8), (16, 21)])
def test_extended_products_keep_digits_that_float64_loses(worker, shape):
    random = np.random.default_rng(5)
    a, x = random.standard_normal(shape), random.standard_normal(shape[1])
    b = a @ x
    exact = np.vectorize(Fraction, otypes=[object])
    expected = (exact(b) - exact(a) @ exact(x)).astype(float)
    assert abs(expected).max() > 1e-17
    [residual] = worker.execute("linalg.residual", a, x, b)
    np.testing.assert_allclose(residual, expected, rtol=0, atol=2e-18)
    [product] = worker.execute("linalg.extended_product", np.c_[b, a].T, np.append(1, -x))
    np.testing.assert_allclose(product, expected, rtol=0, atol=2e-18)


@pytest.mark.filterwarnings("ignore::statsmodels.tools.sm_exceptions.DomainWarning")
@pytest.mark.parametrize(("family", "link", "theirs"), FAMILIES)
def test_a_familys_rows_equal_statsmodels(worker, family, link, theirs):
    y, eta = np.array([1, 0.25, 0.5, 1, 0, 0]), np.array([0.3, 2, 1.5, 4, -3, 0.7])
    if family == "gamma":
        y, eta = y[:4], eta[:4]
    model = sm.GLM(y, np.eye(len(y)), theirs)
    mean = theirs.fitted(eta)
    root, score, deviance = worker.execute("glm.working", y, eta, family=family, link=link)
    np.testing.assert_allclose(root**2, model.hessian_factor(eta, 1, observed=True), rtol=1e-12)
    np.testing.assert_allclose(score, model.score_factor(eta, 1), rtol=1e-12, atol=1e-15)
    np.testing.assert_allclose(deviance, theirs.resid_dev(y, mean) ** 2, rtol=1e-12, atol=1e-15)
    [best] = worker.execute("glm.saturated", y, np.float64(3), family=family, link=link)
    np.testing.assert_allclose(best - 1.5 * deviance, theirs.loglike_obs(y, mean, 3), rtol=1e-12)


def test_a_logistic_row_keeps_its_digits_far_out(worker):
    y, eta = np.array([1.0, 0, 0]), np.array([50.0, -50, 5000])
    _, score, deviance = worker.execute("glm.working", y, eta, family="binomial")
    np.testing.assert_allclose(score, [np.exp(-50), -np.exp(-50), -1], rtol=1e-13)
    np.testing.assert_allclose(deviance, [2 * np.exp(-50), 2 * np.exp(-50), 10000], rtol=1e-13)
