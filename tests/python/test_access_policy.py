"""The keys `analysts`, `expires`, `hidden_columns` and `secure_aggregation`."""

import datetime

import pytest

import insitu
from approval_support import refusal_of
from fake_coordinator import PARTIAL, SHARDED, assert_nothing_left, assert_refused, fake_coordinator
from support import PUBLIC, raises_at_next_line

ROWS = 47
DOUBLED = "g (double[N] x) => (double[N] y) { y = Add(x, x) }"
TOMORROW = str(datetime.datetime.now(datetime.UTC).date() + datetime.timedelta(1))
POLICIES = {
    "visits": {},
    "bobs": {**PUBLIC, "analysts": ["bob"]},
    "nobodys": {"analysts": []},
    "expired": {**PUBLIC, "expires": "2020-02-29"},
    "current": {"expires": TOMORROW},
    "masked": {"secure_aggregation": True, "allow": ["models"]},
    "hiding": {**PUBLIC, "hidden_columns": ["bmi"]},
    "hiding_parquet": {**PUBLIC, "hidden_columns": ["bmi"]},
    "no_models": {},
    "wrong_case": {"hidden_columns": ["BMI"]},
    "wrong_spaces": {"hidden_columns": ["bmi "]},
    "wrong_name": {"hidden_columns": ["body_mass"]},
}
VISIBLE = ["age", "event", "children", "ward", "rare", "site"]


@pytest.fixture(scope="module")
def cluster(visits, visit_files, tmp_path_factory):
    csv = visit_files["east"]["visits"]
    datasets = {name: {"path": csv, "policy": policy} for name, policy in POLICIES.items()}
    datasets["hiding_parquet"]["path"] = tmp_path_factory.mktemp("access") / "visits.parquet"
    visits[:ROWS].to_parquet(datasets["hiding_parquet"]["path"], index=False)
    policy = {"analysts": ["analyst", "carol"], "hidden_columns": ["id"]}
    with insitu.local_cluster({"east": datasets}, policy=policy) as cluster:
        yield cluster


@pytest.fixture
def session(cluster):
    with cluster.connect() as session:
        yield session


@pytest.fixture
def run(cluster):
    """Sends a hand-made stage that gives the versions of `dataset` and of those `beside` it."""
    with fake_coordinator(cluster, "east") as fake:

        def run(dataset, build, placement=PARTIAL, analyst="analyst", beside=()):
            message = fake.message(build, placement, dataset, analyst=analyst)
            for name in POLICIES.keys() - {dataset, *beside}:
                del message.run_stage.dataset_versions[name]
            return fake.send(message)

        yield run


def total(s):
    return s.sum(s.vector())


def with_model(s, column="age"):
    return s.sum(s.model(DOUBLED, s.vector(column)))


def stored_models(cluster):
    return list(cluster.workers["east"].config.parent.rglob("*.onnx"))


@pytest.mark.parametrize(
    ("analyst", "allowed"),
    [("analyst", {"visits"}), ("bob", {"bobs"}), ("Carol", set())],
)
def test_a_datasets_list_of_analysts_replaces_the_sites(cluster, visits, analyst, allowed):
    with cluster.connect(analyst) as session:
        for dataset in ("visits", "bobs", "nobodys"):
            ages = session.table(dataset)["age"].sum()
            plan = ages.explain()
            assert ("east will refuse (analysts)" in plan) == (dataset not in allowed)
            assert "carol" not in plan + repr(session.datasets())
            if dataset in allowed:
                assert ages.compute() == visits["age"][:ROWS].sum()
                continue
            with raises_at_next_line(insitu.PolicyError, "east refused", f"`{analyst}`") as caught:
                session.table(dataset)["age"].sum().compute()
            assert (caught.value.rule, list(caught.value.sites)) == ("analysts", ["east"])
            assert "carol" not in str(caught.value)


def test_an_anonymous_caller_is_on_no_list(visit_files):
    sites, policy = {"east": visit_files["east"]}, {"analysts": ["analyst"]}
    with insitu.local_cluster(sites, policy=policy, tls=False) as cluster:
        ages = cluster.connect().table("visits")["age"].sum()
        assert "east will refuse (analysts)" in ages.explain()
        assert "anonymous" in str(refusal_of(ages, "analysts"))


def test_a_dataset_expires(session, visits):
    current = session.table("current")["age"].sum()
    assert current.compute() == visits["age"][:ROWS].sum()
    assert "refuse" not in current.explain()
    assert "east will refuse (expires)" in session.table("expired")["age"].sum().explain()
    with raises_at_next_line(insitu.PolicyError, "east refused", "2020-02-29") as caught:
        session.table("expired")["age"].sum().compute()
    assert (caught.value.rule, list(caught.value.sites)) == ("expires", ["east"])


@pytest.mark.parametrize(
    ("dataset", "rule"),
    [
        ("bobs", "analysts"),
        ("expired", "expires"),
        ("masked", "secure_aggregation"),
        ("no_models", "models"),
    ],
)
def test_the_site_refuses_by_itself_before_it_stores_a_model(cluster, run, dataset, rule):
    assert_refused(run(dataset, with_model, beside=["hiding"]), rule)
    assert stored_models(cluster) == []
    if rule != "models":
        assert_refused(run(dataset, total), rule)


def test_explain_tells_of_secure_aggregation(session, default_cluster):
    alone = session.table("masked")["age"].sum()
    assert "east will refuse (secure_aggregation), since that takes at least 3" in alone.explain()
    refusal_of(alone, "secure_aggregation")
    with default_cluster.connect(secure_aggregation=True) as secure:
        ages = secure.table("visits")["age"]
        assert "must pass min_rows, min_cell; masked by secure aggregation" in ages.sum().explain()
        assert "will refuse (secure_aggregation), since it is not a sum" in ages.max().explain()


@pytest.mark.parametrize("dataset", ["hiding", "hiding_parquet"])
def test_hidden_columns_are_as_if_absent(session, visits, dataset):
    table = session.table(dataset)
    assert table.columns == list(table.compute().columns) == VISIBLE
    rows = visits[:ROWS]
    assert table.dropna().count() == len(rows[VISIBLE].dropna()) != len(rows.dropna())

    def error_for(name):
        with pytest.raises(insitu.DataError) as caught:
            table[name].sum().compute()
        return str(caught.value).replace(f"`{name}`", "`NAME`")

    assert len({error_for(name) for name in ("bmi", "id", "BMI", "absent")}) == 1


@pytest.mark.parametrize("form", ["matrix", "vector", "integers", "strings", "complete"])
@pytest.mark.parametrize("dataset", ["hiding", "hiding_parquet"])
def test_no_stage_reads_a_hidden_column(run, dataset, form):
    def error_for(name):
        reply = run(
            dataset, lambda s: s.op("read", dataset=dataset, form=form, columns=[name]), SHARDED
        )
        assert_nothing_left(reply)
        error = reply.stage_result.error
        return error.code, error.message.replace(f"`{name}`", "`NAME`")

    assert error_for("bmi") == error_for("id") == error_for("absent")


def test_a_stage_on_a_hidden_column_gets_no_model_stored(cluster, run):
    reply = run("hiding", lambda s: with_model(s, "bmi"))
    assert "there is no column `bmi`" in reply.stage_result.error.message
    assert stored_models(cluster) == []


@pytest.mark.parametrize("dataset", ["wrong_case", "wrong_spaces", "wrong_name"])
def test_a_hidden_name_that_matches_no_column_closes_the_dataset(cluster, session, run, dataset):
    [name] = POLICIES[dataset]["hidden_columns"]
    with pytest.raises(insitu.DataError, match="the site's log says why") as caught:
        session.table(dataset)["age"].sum().compute()
    assert "bmi" not in str(caught.value).lower()
    assert name not in str(caught.value) + repr(session.datasets())
    assert f"`hidden_columns` has `{name}`" in cluster.workers["east"].log()
    assert_nothing_left(run(dataset, total))
