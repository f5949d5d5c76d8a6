"""`glm` on the heart disease data of four hospitals, and on NIST's certified regressions."""

import multiprocessing
import re
from concurrent.futures import ProcessPoolExecutor

import mpmath
import numpy as np
import pandas as pd
import pytest
import scipy.linalg
import statsmodels.api as sm
import statsmodels.formula.api as smf

import insitu
from insitu.stats import glm
from support import PUBLIC, ROOT, merge_sites, write_sites

DATA = ROOT.parent / "shared/data"
pytestmark = pytest.mark.skipif(not DATA.exists(), reason="../shared/data is absent")

HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
COLUMNS = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num".split()
FORMULA = "disease ~ age + sex + C(cp) + trestbps + thalach + exang + oldpeak"
NIST = ["Filip", "Longley", "NoInt1", "NoInt2", "Norris", "Pontius"]
NIST += [f"Wampler{number}" for number in range(1, 6)]


def cohort(table):
    table = table.assign(disease=1.0 * (table["num"] > 0))
    return table[(table["age"] >= 30) & (table["trestbps"] > 0)]


def test_heart_under_the_default_policy():
    paths = {site: DATA / f"heart/processed.{site}.data" for site in HOSPITALS}
    sites = {
        site: {"heart": {"path": path, "columns": COLUMNS, "missing": ["?"]}}
        for site, path in paths.items()
    }
    with insitu.local_cluster(sites) as cluster:
        table = cohort(cluster.connect().table("heart"))
        fit = glm(FORMULA, table, "binomial")
        with pytest.raises(insitu.PolicyError) as caught:
            glm(FORMULA + " + C(slope)", table, "binomial")
    assert (fit.nobs, round(fit.deviance, 4)) == (849, 719.3069)
    assert re.search(
        r"hungarian refused \S*test_glm_data.py:\d+: `C\(slope\)\[T\.3\]` covers fewer than 3 rows "
        r"\(min_cell\)\. Merge levels, drop the term, or exclude the site\.",
        str(caught.value),
    )
    pooled = pd.concat(pd.read_csv(path, names=COLUMNS, na_values="?") for path in paths.values())
    expected = smf.glm(FORMULA, cohort(pooled.reset_index()), family=sm.families.Binomial())
    expected = expected.fit(tol=1e-13)
    np.testing.assert_allclose(fit.params, expected.params, rtol=1e-9)
    np.testing.assert_allclose(fit.bse, expected.bse, rtol=1e-7)


def read_nist(name):
    """The response, the design, and the certified estimates and standard errors."""
    lines = (DATA / f"nist/{name}.dat").read_text().splitlines()
    rows = [line.split() for line in lines[:60] if re.match(r"\s+B\d+\s", line)]
    powers = [int(row[0][1:]) for row in rows]
    y, *predictors = np.loadtxt(lines[60:]).T
    if len(predictors) == 1:
        X = np.column_stack([predictors[0] ** power for power in powers])
    else:
        X = np.column_stack([np.ones_like(y), *predictors])
    return y, X, *np.array([row[1:] for row in rows], float).T


def digits(values, certified):
    """NIST's log relative error, for the worst of the values. It certifies 15 digits."""
    errors = abs(values - certified) / np.where(certified == 0, 1, abs(certified))
    return -np.log10(max(errors.max(), 1e-15))


@pytest.fixture(scope="module")
def nist(tmp_path_factory):
    folder = tmp_path_factory.mktemp("nist")
    datasets = []
    for name in NIST:
        y, X, *_ = read_nist(name)
        frame = pd.DataFrame(X).add_prefix("x").assign(y=y)
        thirds = np.array_split(np.arange(len(y)), 3)
        frames = {site: frame.iloc[rows] for site, rows in zip("abc", thirds, strict=True)}
        datasets.append(write_sites(folder, name, frames, ".parquet"))
    with insitu.local_cluster(merge_sites(*datasets), policy=PUBLIC) as cluster:
        yield cluster.connect()


def fit_by_numpys_qr(name):
    y, X, *_ = read_nist(name)
    q, r = np.linalg.qr(X)
    estimates = scipy.linalg.solve_triangular(r, q.T @ y)
    deviation = np.linalg.norm(y - X @ estimates) / np.sqrt(len(y) - len(r))
    return estimates, deviation * np.linalg.norm(np.linalg.inv(r), axis=1)


@pytest.fixture(scope="module")
def numpys_fits():
    """From OpenBLAS's AVX2 kernels on any CPU: other kernels move Filip's digits by a whole one."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("OPENBLAS_CORETYPE", "Haswell")
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as child:
            return dict(zip(NIST, child.map(fit_by_numpys_qr, NIST), strict=True))


@pytest.mark.parametrize("name", NIST)
def test_nist_over_three_sites_has_the_digits_of_numpys_qr(nist, numpys_fits, name):
    _, X, estimates, errors = read_nist(name)
    fit = glm("y ~ 0 + " + " + ".join(f"x{j}" for j in range(X.shape[1])), nist.table(name))
    theirs, their_errors = numpys_fits[name]
    assert len(fit.sites) == 3
    assert digits(fit.params, estimates) >= digits(theirs, estimates) - 1
    assert digits(fit.bse, errors) >= digits(their_errors, errors) - 1


def test_filip_is_limited_by_the_rounding_of_its_design(nist):
    y, X, estimates, _ = read_nist("Filip")
    fit = glm("y ~ 0 + " + " + ".join(f"x{j}" for j in range(X.shape[1])), nist.table("Filip"))
    with mpmath.workdps(80):
        exact = np.array(list(mpmath.lu_solve(mpmath.matrix(X), mpmath.matrix(y))), float)
    assert digits(exact, estimates) < 8
    assert digits(fit.params, exact) > 10
