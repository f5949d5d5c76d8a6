"""What the default policy lets out, and how a refusal reaches the analyst."""

import pickle
import re

import numpy as np
import pandas as pd
import pytest

import insitu
from support import PUBLIC, assert_same, raises_at_next_line, write_sites

ALL_SITES = ["east", "north", "south"]


def numbers_in(error):
    """The numbers in a message, less those in its file name and line."""
    return set(re.findall(r"\b\d+\b", re.sub(r"\S+\.py:\d+", "", str(error))))


def assert_refusal(caught, rule, sites):
    assert (caught.value.rule, caught.value.sites) == (rule, sites)
    for word in (rule, *sites):
        assert word in str(caught.value)


@pytest.mark.parametrize(
    "ask",
    [
        lambda t: t,
        lambda t: t["age"],
        lambda t: t["ward"],
        lambda t: t[["age", "event"]].to_array().T,
        lambda t: t[["age", "event"]].to_array().sum(axis=1),
        lambda t: t["age"] - t["age"].mean(),
    ],
)
def test_rows_do_not_leave(guarded, ask):
    with pytest.raises(insitu.PolicyError, match=r"test_policy.py:\d+") as caught:
        ask(guarded.table("visits")).compute()
    assert_refusal(caught, "shape", ALL_SITES)
    assert guarded.last_run is None


def test_too_few_rows_are_refused_without_their_count(guarded):
    table = guarded.table("visits")
    few = table[(table["id"] < 1007) | (table["site"] != "east")]
    with raises_at_next_line(insitu.PolicyError) as caught:
        few["age"].sum().compute()
    assert_refusal(caught, "min_rows", ["east"])
    assert numbers_in(caught.value) == {"10"}
    with pytest.raises(insitu.PolicyError, match="min_rows"):
        few.count()


def test_a_site_with_no_rows_left_is_listed_with_none(guarded, visits):
    table = guarded.table("visits")
    mean = table[table["site"] != "east"]["age"].mean().compute()
    assert_same(mean, visits[visits["site"] != "east"]["age"].mean())
    assert guarded.last_run.rows["east"] == 0


@pytest.mark.parametrize(
    "reduce",
    [
        lambda X: X.sum(axis=0),
        lambda X: X.mean(axis=0),
        lambda X: X.var(axis=0),
        lambda X: X.T @ X,
        lambda X: X[:, 0] @ X,
    ],
)
def test_a_rare_column_is_refused_by_name_at_every_such_site(guarded, reduce):
    X = guarded.table("visits")[["age", "rare", "event"]].to_array()
    with pytest.raises(insitu.PolicyError, match=r"test_policy.py:\d+.*`rare`") as caught:
        reduce(X).compute()
    assert_refusal(caught, "min_cell", ["north", "south"])
    assert "east" not in str(caught.value)
    assert numbers_in(caught.value) == {"3"}


def test_excluding_the_refusing_sites_is_a_remedy(guarded):
    assert guarded.table("visits", exclude=["north", "south"])["rare"].sum().compute() == 5


def test_a_dot_product_is_also_checked_as_the_sum_of_its_terms(guarded):
    ids = guarded.table("visits", sites=["east"])["id"]
    with pytest.raises(insitu.PolicyError) as caught:
        (((ids <= 1020) * ids) @ ((ids >= 1020) * 1.0)).compute()
    assert_refusal(caught, "min_cell", ["east"])


def test_skipped_nans_count_as_zero(guarded):
    table = guarded.table("visits", sites=["east"])
    one_age = np.where(table["id"] == 1003, table["age"], np.nan)
    for reduce in (np.nansum, np.nanmean, np.nanvar):
        with pytest.raises(insitu.PolicyError) as caught:
            reduce(one_age).compute()
        assert_refusal(caught, "min_cell", ["east"])


def test_only_what_is_released_is_checked(guarded, visits):
    table = guarded.table("visits")
    total = table[table["rare"] == 0]["age"].sum().compute()
    assert total == visits[visits["rare"] == 0]["age"].sum()


def test_a_wide_product_is_refused(guarded):
    wide = guarded.table("visits")["age"][:, None] * np.arange(1, 25)
    with raises_at_next_line(insitu.PolicyError) as caught:
        (wide.T @ wide).compute()
    assert_refusal(caught, "width", ["east"])
    assert "47" not in numbers_in(caught.value)
    assert (wide[:, :23].T @ wide[:, :23]).compute().shape == (23, 23)


def test_groups_that_are_mostly_small_are_refused(guarded):
    with raises_at_next_line(insitu.PolicyError) as caught:
        guarded.table("visits").groupby("id")["age"].sum().compute()
    assert_refusal(caught, "cells", ALL_SITES)


@pytest.mark.parametrize("reduce", [np.min, np.max, np.nanmin, np.nanmax, np.argmin, np.argmax])
def test_extremes_need_their_permission(guarded, reduce):
    with raises_at_next_line(insitu.PolicyError) as caught:
        reduce(guarded.table("visits")["age"]).compute()
    assert_refusal(caught, "extremes", ALL_SITES)


def test_extremes_within_a_row_need_none(guarded, visits):
    X = guarded.table("visits")[["age", "event"]].to_array()
    assert X.max(axis=1).sum().compute() == visits["age"].sum()


def test_one_refusal_fails_the_whole_job(guarded):
    age = guarded.table("visits")["age"]
    with pytest.raises(insitu.PolicyError) as caught:
        insitu.compute(age.sum(), age.max())
    copied = pickle.loads(pickle.dumps(caught.value))
    assert (type(copied), copied.rule, copied.sites) == (insitu.PolicyError, "extremes", ALL_SITES)


def test_thresholds_and_permissions_are_the_sites_own(tmp_path):
    frame = pd.DataFrame({"x": [1.0, 2, 3, 4], "once": [0, 0, 0, 5]})
    path = write_sites(tmp_path, "t", {"a": frame})["a"]["t"]
    datasets = {
        "lenient": path,
        "open": {"path": path, "policy": PUBLIC},
        "strict": {"path": path, "policy": {"mode": "aggregate", "min_rows": 5}},
    }
    policy = {"mode": "aggregate", "min_rows": 4, "min_cell": 1, "allow": ["extremes"]}
    with insitu.local_cluster({"a": datasets}, policy=policy) as cluster:
        session = cluster.connect()
        lenient = session.table("lenient")
        assert insitu.compute(lenient["x"].max(), lenient["once"].sum()) == (4, 5)
        assert_same(session.table("open")["x"].compute(), frame["x"].to_numpy())
        with pytest.raises(insitu.PolicyError, match="shape"):
            lenient["x"].compute()
        with pytest.raises(insitu.PolicyError, match="min_rows"):
            session.table("strict")["x"].sum().compute()


def test_a_product_too_wide_for_memory_is_refused_before_it_is_tried(guarded):
    wide = guarded.table("visits")["age"][:, None] * np.ones(1_000_000)
    with pytest.raises(insitu.PolicyError) as caught:
        (wide.T @ wide).compute()
    assert_refusal(caught, "width", ALL_SITES)


def test_a_column_with_two_names_is_not_called_by_the_wrong_one(guarded):
    table = guarded.table("visits")
    twice = table["rare"] * 2
    named = table.assign(first=twice, other=twice)
    with pytest.raises(insitu.PolicyError, match="computed from `rare`"):
        named["first"].sum().compute()


def test_an_assigned_indicator_is_refused_under_its_own_name(guarded):
    table = guarded.table("visits")
    X = table.assign(is_rare=table["rare"] > 0)[["age", "is_rare"]].to_array()
    with pytest.raises(insitu.PolicyError, match=r"north refused \S+: `is_rare` covers fewer"):
        (X.T @ X).compute()


def test_a_refusal_also_names_the_line_that_asked(guarded):
    rows = guarded.table("visits")["age"]
    with raises_at_next_line(insitu.PolicyError):
        rows.compute()
