"""check_numerics finds what NumPy's floating-point errors do, and tells no more than a sum."""

import itertools
import re

import numpy as np
import pandas as pd
import pytest

import insitu
from approval_support import APPROVED, Operator
from audit_support import requests_of
from cli_support import cli, to
from foreign_ops import record
from insitu import stats
from insitu._rpc import Channel
from support import PUBLIC, lift, merge_sites, raises_at_next_line, split, write_sites

SITES = {"east": 40, "north": 40, "south": 40}
LONG = 300_000
pytestmark = pytest.mark.filterwarnings("error::UserWarning")


@pytest.fixture(scope="module")
def doses():
    random = np.random.default_rng(3)
    frame = pd.DataFrame({name: random.uniform(1, 9, 120) for name in ("dose", "gappy", "wild")})
    frame["id"] = np.arange(120)
    frame["ward"] = np.resize(["eye", "lung"], 120)
    frame.loc[47, "dose"] = -2.5  # At north.
    frame.loc[[3, 47, 50], "gappy"] = np.nan  # At east and north.
    frame.loc[90, "wild"] = np.inf  # At south.
    return frame


@pytest.fixture(scope="module")
def long():
    """A zero in its first rows, and a negative number in its last."""
    values = np.full(LONG, 2.0)
    values[[5, -5]] = 0, -1
    return values


@pytest.fixture(scope="module")
def cluster(doses, long, tmp_path_factory):
    folder = tmp_path_factory.mktemp("doses")
    sites = write_sites(folder, "doses", split(doses, SITES), ".parquet")
    policies = {"open": PUBLIC, "approved": APPROVED, "masked": {"secure_aggregation": True}}
    for datasets in sites.values():
        datasets |= {k: {"path": datasets["doses"], "policy": v} for k, v in policies.items()}
    frame = pd.DataFrame({"x": long, "i": np.arange(LONG)})
    sites = merge_sites(sites, write_sites(folder, "long", {"east": frame}, ".parquet"))
    with insitu.local_cluster(sites, pool=2, threads=2, pool_threshold_kb=64) as cluster:
        yield cluster


@pytest.fixture
def session(cluster):
    with cluster.connect() as session:
        yield session


def checked(value):
    return value.compute(check_numerics=True)


def verdict(value):
    """The first line, from the op's name on."""
    with pytest.raises(insitu.DataError) as caught:
        checked(value)
    return re.sub(r"^.*?\.py:\d+: ", "", str(caught.value).splitlines()[0])


def test_it_names_the_first_instruction_its_site_and_its_line(session):
    dose = session.table("doses")["dose"]
    with raises_at_next_line(insitu.DataError, "log: produced a NaN at north") as caught:
        checked(np.sqrt(np.log(dose) - 99).mean())
    assert caught.value.sites == ["north"]
    assert caught.value.stack[0].code == "checked(np.sqrt(np.log(dose) - 99).mean())"
    assert np.isnan(np.log(dose).mean().compute())


def test_a_sound_program_gives_the_same_bits_rounds_and_rows(session):
    table = session.table("doses")
    x = table.assign(dose=table["dose"] * 1.1)[table["dose"] > 2][["dose", "id"]].to_array()
    result = (np.exp(-(x - x.mean(axis=0)) / 50).T @ x).sum()
    plain, before = result.compute(), session.last_run
    assert checked(result) == plain
    after = session.last_run
    assert (after.rounds, after.total_rows) == (before.rounds, before.total_rows)
    assert after.rows == before.rows


SPECIAL = [0.0, -1.0, 2.0, 1e308, np.inf, -np.inf, np.nan]


@pytest.mark.parametrize("op", [np.add, np.multiply, np.divide, np.power, np.log, np.exp, np.sqrt])
def test_it_agrees_with_numpys_floating_point_errors(session, op):
    for operands in itertools.product(SPECIAL, repeat=op.nin):
        expected = None
        try:
            with np.errstate(invalid="raise", divide="raise", over="raise"):
                op(*map(np.float64, operands))
        except FloatingPointError as error:
            expected = "a NaN" if "invalid" in str(error) else "an infinity"
        value = op(*(lift(session, each) for each in operands))
        # An infinity that an infinite operand gives is passed on, whatever flags the CPU raises.
        if expected is None or (expected == "an infinity" and np.isinf(operands).any()):
            checked(value)
        else:
            assert f"produced {expected} in the coordinator" in verdict(value), operands


@pytest.mark.parametrize("dataset", ["doses", "open"])
def test_a_missing_cell_is_not_produced(session, doses, dataset):
    table = session.table(dataset)
    gappy, dose = table["gappy"], table["dose"]
    assert checked(np.nanmean(np.log(gappy))) == pytest.approx(np.log(doses["gappy"]).mean())
    with pytest.warns(UserWarning, match="mean: its NaN comes from missing cells at east, north"):
        assert np.isnan(checked(np.log(gappy).mean()))
    # The negative dose is in a row that lacks the other cell.
    checked(np.nansum(np.log(dose + 0 * gappy)))
    both = table[["gappy", "dose"]].to_array()
    assert verdict(np.nansum(np.log(both.T))).startswith("log: produced a NaN at north")
    checked(np.nansum(both @ np.ones(2)))
    assert "matmul: produced an infinity at east, north, south" in verdict(
        np.nansum(both @ np.full(2, 1e308))
    )
    # East's missing cell does not hide what other rows produce.
    assert "matmul: produced a NaN at east" in verdict(
        np.nansum(both @ np.array([np.inf, -np.inf]))
    )


def test_ops_that_mark_cells_as_missing_pass(session):
    table = session.table("doses")
    for value in (
        insitu.cut(table["dose"], [-5, 4, 7]).value_counts(),
        table.categorize("ward", ["eye", "lung", "none"]).groupby("ward")["gappy"].mean(),
        table.groupby("ward")["gappy"].sum(),
        np.nanstd(np.where(table["dose"] > 3, table["dose"], np.nan)),
    ):
        assert repr(checked(value)) == repr(value.compute())


def test_an_infinite_cell_is_passed_on_until_it_gives_a_nan(session):
    wild = session.table("doses")["wild"]
    assert checked((wild * 2).sum()) == np.inf
    # The NaN is the only term that is not zero, and a refusal comes first.
    with pytest.raises(insitu.PolicyError, match="min_cell"):
        checked((wild * 0).sum())
    steep = np.where(session.table("doses")["id"] == 90, 0, 1)
    assert verdict((wild * steep).sum()) == "multiply: produced a NaN at south (check_numerics)"


def test_missing_cells_do_not_explain_the_nan_of_a_sum_that_skips_them(session):
    table = session.table("doses")
    signed = table["gappy"] * np.where(table["id"] % 2 == 0, np.inf, -np.inf)
    assert "produced a NaN at east, north, south" in verdict(np.nansum(signed))


def test_reductions_composite_ops_and_narrow_floats(session):
    table = session.table("doses")
    ids = table["id"]
    assert "sum: produced an infinity at south" in verdict(np.where(ids < 80, 1, 1e308).sum())
    assert "sum: produced an infinity in the total" in verdict((ids * 0 + 4e306).sum())
    assert "mean: its `divide` produced a NaN in the coordinator" in verdict(
        table[ids < 0]["dose"].mean()
    )
    assert "nanvar: its `where` produced a NaN" in verdict(np.nanvar(table["gappy"], ddof=120))
    assert "astype: produced an infinity at south" in verdict(
        (ids * 600).astype(np.float16).astype(np.float64).sum()
    )
    assert "log: produced a NaN at east" in verdict(np.log(ids - ids.mean() + 20).sum())


def test_the_first_is_by_instruction_and_not_by_row(session, long):
    places = {
        "at east": session.table("long")["x"],
        "on the pool": session.scatter(long),
        "in the coordinator": session.scatter(long[[5, 6, -5]]),
    }
    for place, x in places.items():
        assert f"sqrt: produced a NaN {place}" in verdict((np.sqrt(x) + 1 / x).sum())
        assert f"divide: produced an infinity {place}" in verdict((1 / x + np.sqrt(x)).sum())
        assert f"log: produced a NaN {place}" in verdict(np.log(x).sum())


def probes_of_one_row(table, limit):
    """Programs that pass the gate, with a step that fails if row 7's dose is below `limit`."""
    one, dose = table["id"] == 7, table["dose"]
    steps = [
        np.sqrt(np.where(one, dose - limit, 0)),
        np.sqrt(np.where(one, dose - limit, np.nan)),
        1 / np.where(one, dose > limit, np.nan),
    ]
    return [np.where(np.isfinite(step), 1, 1).sum() for step in steps]


@pytest.mark.parametrize("limit", [0, 10])
def test_one_row_is_no_probe(session, limit):
    table = session.table("doses")
    for probe in probes_of_one_row(table, limit):
        with pytest.warns(UserWarning, match="left unchecked at east, since too few rows"):
            assert checked(probe) == 120

    one = table[table["id"] == 7]
    none = one.assign(root=np.sqrt(one["dose"] - limit))[one["id"] < 0]
    assert none["root"].sum().compute() == 0
    with pytest.raises(insitu.PolicyError, match="east refused") as caught:
        checked(none["root"].sum())
    assert caught.value.rule == "min_rows"


def test_a_public_dataset_is_checked_in_every_row(session):
    for probe in probes_of_one_row(session.table("open"), 10):
        assert " at east " in verdict(probe)


def test_the_rows_behind_a_flag_add_up_over_a_sites_partitions(session):
    i = session.table("long")["i"]
    assert "at east" in verdict(np.sqrt(np.where(i % (LONG // 3) == 0, -1, 0)).sum())


def test_the_op_called_directly_has_the_same_guard(session):
    table = session.table("doses")
    only_one = np.where(table["id"] == 47, 0, np.nan)

    def flags(*inputs, **attributes):
        [value] = record(session, "numerics.check", *inputs, domain="insitu", **attributes)
        return value.compute().tolist()

    assert flags(np.log(table["dose"])) == [True, False, False]
    assert session.last_run.total_rows == 0
    assert flags(np.log(table["dose"]), only_one) == [False, False, True]
    assert flags(np.log(table["dose"]), only_one, elementwise=True) == [False, False, True]
    for inputs in ([np.ones(3), only_one], [only_one, np.ones((2, 2))], [table["ward"]]):
        with pytest.raises(insitu.PlanError):
            flags(*inputs, elementwise=True)


def test_secure_aggregation_hides_the_site(session):
    table = session.table("masked")
    with pytest.raises(insitu.DataError, match="NaN at a site that secure aggregation") as caught:
        checked(np.nansum(np.log(table["dose"])))
    assert caught.value.sites == []
    assert "hides, or in the total" in verdict((table["dose"] * 1e307).sum())
    assert checked(np.exp(table["dose"]).sum()) == np.exp(table["dose"]).sum().compute()


def test_it_needs_an_approval_of_its_own_and_is_audited(cluster, session):
    operator = Operator(cluster, "north")
    total = np.nansum(np.log(session.table("approved", sites="north")["dose"]))
    for check_numerics in (False, True):
        with pytest.raises(insitu.PolicyError, match="approval"):
            total.compute(check_numerics=check_numerics)
        pending = operator.run()
        assert ("numerics.check" in pending) == check_numerics
        [stage] = re.findall("[0-9a-f]{64}", total.explain(check_numerics=check_numerics))
        assert f"Stage {stage}" in pending
        operator.approve_all()
        total.compute()
    assert "at north" in verdict(total)
    assert "numerics.check" in str(requests_of(cluster.workers["north"])[-1])


def submit_with(monkeypatch, check_numerics):
    call = Channel.call

    def changed(self, method, request, *rest):
        if method == "Submit":
            request.program.check_numerics = check_numerics
        return call(self, method, request, *rest)

    monkeypatch.setattr(Channel, "call", changed)


def test_nothing_is_written_if_a_check_fails(session, long, tmp_path, monkeypatch):
    submit_with(monkeypatch, check_numerics=True)
    x = session.scatter(long)
    with pytest.raises(insitu.DataError, match="sqrt: produced a NaN on the pool"):
        np.sqrt(x).write_parquet(tmp_path / "roots")
    assert list(tmp_path.iterdir()) == []
    assert np.exp(x).write_parquet(tmp_path / "powers") == LONG
    assert np.exp(x).persist().sum().compute() == pytest.approx(np.exp(long).sum())
    with pytest.raises(insitu.PlanError, match="check_numerics is not for procedures"):
        stats.describe(session.table("doses")[["dose"]])


def test_a_coordinator_that_ignores_it_does_not_pass_for_a_clean_run(session, monkeypatch):
    submit_with(monkeypatch, check_numerics=False)
    with pytest.raises(insitu.Error, match="upgrade"):
        checked(np.log(session.table("doses")["dose"]).sum())


def test_from_the_command_line(cluster, tmp_path):
    file = tmp_path / "program.txt"
    file.write_text("""
        instructions { op { name: "log" } inputs: 1 outputs: 2 }
        instructions { op { name: "nansum" } inputs: 2 outputs: 3 }
        outputs: 3""")
    words = [file, *to(cluster), "--dataset", "1=doses:dose"]
    cli("run", *words)
    errors = cli("run", *words, "--check-numerics", code=1)
    assert errors == "insitu: instruction 0: log: produced a NaN at north (check_numerics)\n"
    assert "numerics.check" in cli("explain", *words, "--check-numerics")
