"""The mode `approved`, as an analyst and a site's operator meet it."""

import datetime
import getpass
import hashlib
import json
import re
import resource
import signal
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

import insitu
from approval_support import APPROVED, Operator, hashes_of, refusal_of
from foreign_ops import record
from support import parse_model, raises_at_next_line, split, write_sites

SCORE = "g (double[N] x) => (double[N] y) <double k = {%s}> { y = Mul(x, k) }"


@pytest.fixture(scope="module")
def files(visits, tmp_path_factory):
    frames = split(visits, {"east": 100, "north": None})
    return write_sites(tmp_path_factory.mktemp("approvals"), "visits", frames)


@pytest.fixture(scope="module")
def cluster(files):
    with insitu.local_cluster(files, policy={**APPROVED, "allow": ["models"]}) as cluster:
        yield cluster


@pytest.fixture(autouse=True)
def operators(cluster):
    """Each test starts with nothing pending or approved."""
    both = [Operator(cluster, site) for site in ("east", "north")]
    yield both
    for operator in both:
        operator.clear()


@pytest.fixture
def east(operators):
    return operators[0]


@pytest.fixture
def session(cluster):
    with cluster.connect() as session:
        yield session


@pytest.fixture
def table(session):
    return session.table("visits")


def approve_everywhere(operators):
    first, second = (operator.approve_all() for operator in operators)
    assert first.keys() == second.keys()
    return first


def events_above(table, age):
    return table[table["age"] > age]["event"].sum()


def test_a_changed_literal_needs_a_new_approval(table, operators, east, visits):
    with raises_at_next_line(insitu.PolicyError, "east refused", "insitu approve") as caught:
        table[table["age"] > 18]["event"].sum().compute()
    assert (caught.value.rule, list(caught.value.sites)) == ("approval", ["east", "north"])
    [(digest, stage)] = east.pending().items()
    assert f"stage {digest[:12]} is not approved (approval)" in str(caught.value)
    assert stage["text"] == (
        "Reads:\n"
        "  visits: age, event\n"
        "Steps:\n"
        "  rows#1 = visits where age > 18\n"
        "Would leave, each with the number of rows behind it:\n"
        "  sum(event, axis=[0]) over rows#1 -> float64()\n"
    )
    assert stage["claims"]["analyst"] == "analyst"
    assert "test_approvals.py:" in stage["claims"]["location"]

    assert east.run(digest[:8]) == f"Approved {digest}\n"
    assert list(refusal_of(events_above(table, 18)).sites) == ["north"]
    operators[1].run(digest[:8])
    assert events_above(table, 18).compute() == visits[visits["age"] > 18]["event"].sum()
    assert east.pending() == {}

    refusal_of(events_above(table, 88))
    [stage] = east.pending().values()
    assert "visits where age > 88\n" in stage["text"]


def test_a_fit_iterates_under_one_approval(session, table, operators, visits):
    table = table.dropna(["age", "bmi"])
    X, y = table[["age", "bmi"]].to_array(), table["event"]

    def gradient(X, y, w):
        return X.T @ (1 / (1 + np.exp(-(X @ w))) - y)

    w = np.zeros(2)
    refusal_of(gradient(X, y, session.parameter("w", w)))
    [stage] = approve_everywhere(operators).values()
    assert 'open#1 = any float64(2,)\n    The coordinator claims: "parameter(w)"' in stage["text"]
    assert "CAUTION" not in stage["text"]

    rows = visits.dropna(subset=["age", "bmi"])
    for _ in range(4):
        step = gradient(X, y, session.parameter("w", w)).compute()
        expected = gradient(rows[["age", "bmi"]].to_numpy(float), rows["event"].to_numpy(), w)
        np.testing.assert_allclose(step, expected, rtol=1e-10)
        w = w - 1e-6 * step
    refusal_of(gradient(X, y, w))


def test_a_parameter_that_equals_a_literal_or_another_stays_apart(session, table):
    def program(a, b):
        a, b = session.parameter("a", a), session.parameter("b", b)
        return (table["age"] * a + table["bmi"] * b + 1.0).sum()

    [digest] = hashes_of(program(2.0, 3.0))
    assert hashes_of(program(1.0, 1.0)) == hashes_of(program(2.0, 2.0)) == [digest]
    assert "= parameter(a) -> float64()" in program(1.0, 1.0).explain()


def test_one_name_has_one_value(session, table):
    twice = table["age"] * session.parameter("w", 1.0) + session.parameter("w", 2.0)
    with pytest.raises(insitu.PlanError, match="`w` has two values"):
        twice.sum().compute()


def test_a_parameter_is_not_built_into_a_model(session, table):
    def program(on):
        codes = table["event"].astype("int64")
        values = session.parameter("values", np.array([0, on], np.float32))
        [levels] = record(session, "OneHot", codes, np.int64(2), values, domain="ai.onnx")
        return levels.sum(axis=0)

    assert "model(" in program(1).explain()
    [digest] = hashes_of(program(1))
    assert hashes_of(program(5)) == [digest]


def test_a_parameter_cannot_choose_an_axis(session, table):
    def total(axes):
        X = table[["age", "bmi"]].to_array()
        return record(session, "ReduceSum", X, axes, domain="ai.onnx")[0]

    assert len(hashes_of(total(np.array([0])))) == 1
    with pytest.raises(insitu.PlanError, match="its axes are not valid constants"):
        total(session.parameter("axes", np.array([0]))).explain()


def test_two_rounds_are_approved_in_one_visit(table, operators, visits):
    spread = ((table["age"] - table["age"].mean()) ** 2 / np.sqrt(4.0)).sum()
    error = refusal_of(spread)
    approved = approve_everywhere(operators)
    assert len(approved) == 2
    assert set(approved) == set(hashes_of(spread))
    assert all(digest[:12] in str(error) for digest in approved)
    np.testing.assert_allclose(spread.compute(), visits["age"].var(ddof=0) * len(visits) / 2)


def test_a_literal_behind_an_open_input_is_covered(table, operators, east, visits):
    def program(margin):
        return events_above(table, table["age"].mean() + margin)

    refusal_of(program(5))
    second = approve_everywhere(operators)[hashes_of(program(5))[1]]["text"]
    assert "visits where age > open#1\n" in second
    assert "open#1 = any float64()\n    CAUTION: it feeds `greater`" in second
    assert 'claims: "sum(age) / size(age) + 5"' in second
    assert program(5).compute() == events_above(visits, visits["age"].mean() + 5)

    refusal_of(program(30))
    assert list(east.pending()) == hashes_of(program(30))[1:]


def test_a_hash_does_not_depend_on_sites_analyst_or_other_calls(cluster, session, table):
    def program(table):
        adults = table[table["age"] > 18]
        return (adults["bmi"] - adults["age"].mean()).sum()

    expected = hashes_of(program(table))
    assert len(expected) == 2
    assert hashes_of(program(session.table("visits", sites=["north"]))) == expected
    # The unused column gives every later value and row set another id.
    detour = table.assign(unused=table.assign(x=1)[["x"]].to_array().sum(axis=1))
    assert hashes_of(program(detour)) == expected
    with cluster.connect("someone else") as other:
        assert hashes_of(program(other.table("visits"))) == expected


def test_approvals_outlast_new_data_and_a_restart(visits, tmp_path):
    sites = write_sites(tmp_path, "visits", {"east": visits[:50]})
    with insitu.local_cluster(sites, policy=APPROVED) as cluster, cluster.connect() as session:
        table = session.table("visits")
        older = events_above(table, table["age"].mean())
        assert Operator(cluster, "east").run(*hashes_of(older)).count(", unseen\n") == 2
        assert older.compute() == events_above(visits[:50], visits[:50]["age"].mean())
        write_sites(tmp_path, "visits", {"east": visits})
        cluster.workers["east"].restart()
        assert older.compute() == events_above(visits, visits["age"].mean())


def test_a_model_is_approved_by_its_hash_before_it_is_sent(session, table, operators, east, visits):
    file = parse_model(SCORE % 2).SerializeToString()
    score = session.load_model(file)(table["age"]).sum()
    refusal_of(score)
    assert list(east.state.rglob("*.onnx")) == []
    [stage] = approve_everywhere(operators).values()
    assert f"by SHA-256:\n  {hashlib.sha256(file).hexdigest()}\n" in stage["text"]
    assert score.compute() == 2 * visits["age"].sum()
    refusal_of(session.load_model(parse_model(SCORE % 3))(table["age"]).sum())


def test_the_other_rules_still_hold(table, operators, east):
    refusal_of(table["age"], "shape")
    refusal_of(table["age"].max(), "extremes")
    assert east.pending() == {}
    refusal_of(table[table["id"] == 1005]["age"].sum())
    approve_everywhere(operators)
    refusal_of(table[table["id"] == 1005]["age"].sum(), "min_rows")


def test_a_stage_that_is_not_approved_tells_nothing_of_the_number_of_rows(table):
    wide = table[["age"] * 80].to_array()
    refusal_of(wide.T @ wide, "approval")


def test_the_text_shows_every_literal_or_says_that_it_does_not(table, east):
    chosen = table[(table["ward"] == 'e"y\ne') & (table["bmi"] <= 0.1 + 0.2)]
    weights = chosen[["age", "bmi"]].to_array() @ np.array([1 / 3, -2 / 3])
    refusal_of((weights[:, None] * np.arange(2000.0)).sum(axis=0))
    [stage] = east.pending().values()
    assert r'(ward == "e\"y\ne") & (bmi <= 0.30000000000000004)' in stage["text"]
    assert f"float64(2,) [{1 / 3}, {-2 / 3}]" in stage["text"]
    assert "float64(2000,) that is NOT SHOWN" in stage["text"]


def test_the_text_says_that_keys_leave_and_warns_of_a_look_up(session, table, east):
    weights = session.parameter("weights", np.ones(2000))
    table = table.assign(weight=np.take(weights, table["id"].astype("int64")))
    refusal_of(table.groupby("ward")["weight"].sum())
    [stage] = east.pending().values()
    assert "float64(2000,)\n    CAUTION" in stage["text"]
    assert "-> the keys, sums and row count of each group" in stage["text"]


@pytest.mark.parametrize(
    ("value", "build", "reason"),
    [
        (1.0, lambda t, c: np.nanvar(t["bmi"] + 0 * np.sqrt(t["id"] - c)), "feeds `sqrt`"),
        (1.0, lambda t, c: np.nanvar(t["bmi"] + 0 * np.exp(t["id"] - c)), "feeds `moments`"),
        (
            1.0,
            lambda t, c: t.assign(x=t["age"] * c).groupby("ward")["x"].sum(),
            "feeds `isnan`",
        ),
        (1.0, lambda t, c: np.abs(t["age"] - c).sum(), "feeds `absolute`"),
        (1.0, lambda t, c: ((t["age"] - c) ** 1.5).sum(), "feeds `power`"),
        (1.0, lambda t, c: (t["age"] ** c).sum(), "feeds `power`"),
        (1.0, lambda t, c: (t["age"] - c).astype("float16").sum(), "feeds `astype`"),
        (1, lambda t, c: (t["bmi"] * (t["id"].astype("int64") & c)).sum(), "feeds `bitwise_and`"),
        (1, lambda t, c: (t["id"].astype("int64") * c).sum(), "is no float"),
        (1.0, lambda t, c: ((t["age"] - c) ** 3).sum(), None),
        (1.0, lambda t, c: np.tanh(np.log(t["age"]) / c)[t["bmi"] > 20].var(), None),
        (1.0, lambda t, c: np.where(t["bmi"] > 20, t["age"], c).sum(), None),
    ],
)
def test_only_smooth_arithmetic_goes_without_a_caution(session, table, east, value, build, reason):
    refusal_of(build(table, session.parameter("c", value)))
    [stage] = east.pending().values()
    assert re.findall("CAUTION: it (.*), so", stage["text"]) == ([reason] if reason else [])


def test_an_open_input_of_a_model_has_a_caution(session, table, east):
    above = "g (double[N] x, double c) => (double[N] y) { b = Greater(x, c)\n y = Cast<to=11>(b) }"
    model = session.load_model(parse_model(above))
    refusal_of(model(table["age"], session.parameter("c", np.float64(50))).sum())
    [stage] = east.pending().values()
    assert "CAUTION: it feeds `model`" in stage["text"]


def test_the_manual_gives_the_digest_of_a_long_literal(table, east):
    manual = (Path(__file__).parents[2] / "docs/policy.md").read_text()
    names = {"hashlib": hashlib, "onnx": onnx}
    exec(re.search(r"def literal_digest.*?(?=```)", manual, re.DOTALL)[0], names)
    weights = np.arange(1200.0).reshape(600, 2).T
    refusal_of((table[["age", "bmi"]].to_array() @ weights).sum())
    [stage] = east.pending().values()
    assert f"its digest is {names['literal_digest'](weights)}\n" in stage["text"]


def test_the_model_of_an_onnx_op_can_be_had_from_made_up_rows(session, east, visits, tmp_path):
    def program(session):
        return record(session, "Erf", session.table("visits")["bmi"], domain="ai.onnx")[0].sum()

    refusal_of(program(session))
    [stage] = east.pending().values()
    sites = write_sites(tmp_path, "visits", {"desk": visits[:20].assign(bmi=1.5)})
    with insitu.local_cluster(sites, policy={"allow": ["models"]}) as own, own.connect() as trial:
        program(trial).compute()
        [file] = Operator(own, "desk").state.glob("models/*.onnx")
        assert [node.op_type for node in onnx.load(file).graph.node] == ["Erf"]
        assert f"SHA-256:\n  {hashlib.sha256(file.read_bytes()).hexdigest()}\n" in stage["text"]


def test_the_text_names_the_row_axis(table, east):
    refusal_of(table.assign(one=1.0)[["one", "age"]].to_array().sum(axis=0))
    [stage] = east.pending().values()
    assert "shape=[rows, 1]" in stage["text"]
    assert "-2" not in stage["text"]


def test_every_revoked_approval_stays_on_record(table, east, monkeypatch):
    adults = events_above(table, 18)
    approvals = []
    for approver, revoker in [("ann", "bob"), ("cy", "di")]:
        refusal_of(adults)
        monkeypatch.setenv("SUDO_USER", approver)
        [(digest, stage)] = east.approve_all().items()
        approvals.append(stage)
        monkeypatch.setenv("SUDO_USER", revoker)
        east.run("--revoke", digest)
    assert east.approved() == {}
    for approval, kept, revoker in zip(approvals, east.revoked(), ["bob", "di"], strict=True):
        assert kept["revoked_at"] >= kept["approved_at"]
        assert kept["revoked_by"].endswith(f"(sudo by {revoker})")
        assert all(kept[key] == value for key, value in approval.items() if value)
    listing = east.run("--list")
    assert (listing.count("  REVOKED "), listing.count("age > 18")) == (2, 2)

    folder = east.state / "approvals"
    (folder / f"revoked/{digest}.2.json").rename(folder / f"approved/{digest}.json")
    assert "east" in refusal_of(adults).sites


def test_revoking_keeps_a_damaged_file_as_it_is(east):
    digest = "a" * 64
    east.run(digest)
    (east.state / f"approvals/approved/{digest}.json").write_text("{cut")
    east.run("--revoke", digest)
    [file] = east.state.glob("approvals/*/*.json")
    assert (file.parent.name, file.read_text()) == ("revoked", "{cut")
    assert east.revoked() == []


def test_revoking_takes_effect_at_once(table, operators, east):
    total = table["age"].sum()
    refusal_of(total)
    [digest] = approve_everywhere(operators)
    total.compute()
    stage = east.approved()[digest]
    assert stage["approved_by"].startswith(getpass.getuser())
    approved_at = datetime.datetime.fromisoformat(stage["approved_at"])
    assert abs(datetime.datetime.now(datetime.UTC) - approved_at) < datetime.timedelta(hours=1)
    assert "sum(age, axis=[0]) over visits" in east.run("--list")

    assert east.run("--revoke", digest[:10]) == f"Revoked {digest}\n"
    assert list(refusal_of(total).sites) == ["east"]
    assert east.run("--reject", digest[:10]) == f"Rejected {digest}\n"
    assert (east.pending(), east.approved()) == ({}, {})


@pytest.mark.parametrize(("answer", "approves"), [("y\n", True), ("n\n", False), ("", False)])
def test_all_approves_only_what_it_has_shown(table, east, answer, approves):
    shown, late = events_above(table, 18), events_above(table, 88)
    refusal_of(shown)
    command = ["insitu", *east.command, "--all"]
    with subprocess.Popen(command, stdin=-1, stdout=-1, stderr=-1, text=True) as process:
        listing = ""
        while not listing.endswith("[y/N] "):
            listing += process.stdout.read(1) or pytest.fail(listing)
        assert "age > 18" in listing
        refusal_of(late)
        process.communicate(answer)
    assert (process.returncode == 0) == approves
    assert list(east.approved()) == (hashes_of(shown) if approves else [])
    assert hashes_of(late)[0] in east.pending()


def test_a_hash_in_doubt_changes_nothing(table, east):
    refusal_of(table["age"].sum())
    [(digest, stage)] = east.pending().items()
    assert "at least 8 digits" in east.run(digest[:7], code=1)
    assert "all 64 digits" in east.run(digest, "0123456789", code=1)
    assert "no approved stage" in east.run("--revoke", digest, code=1)
    assert "say which" in east.run("--revoke", code=1)
    twin = digest[:12] + "0" * 52
    (east.state / f"approvals/pending/{twin}.json").write_text(json.dumps({**stage, "hash": twin}))
    assert "several pending" in east.run(digest[:12], code=1)
    assert east.approved() == {}


@pytest.mark.parametrize(
    "damage",
    [
        lambda _: "",
        lambda stage: json.dumps(stage)[:-1],
        lambda stage: json.dumps({**stage, "format_version": 2}),
        lambda stage: json.dumps({**stage, "hash": "0" * 64}),
        lambda stage: json.dumps({**stage, "approved_at": ""}),
    ],
    ids=["empty", "cut short", "newer", "renamed", "only moved"],
)
def test_a_damaged_approval_approves_nothing(table, operators, east, damage):
    total = table["age"].sum()
    refusal_of(total)
    [(digest, stage)] = approve_everywhere(operators).items()
    (east.state / f"approvals/approved/{digest}.json").write_text(damage(stage))
    assert list(refusal_of(total).sites) == ["east"]
    east.approve_all()
    total.compute()


def test_a_full_disk_loses_no_approval(table, operators, east):
    total, mean = table["age"].sum(), table["age"].mean()
    refusal_of(total)
    approved = set(approve_everywhere(operators))
    refusal_of(mean)
    (digest,) = east.pending()

    def fill_disk():
        signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
        resource.setrlimit(resource.RLIMIT_FSIZE, (20, 20))

    command = ["insitu", *east.command, digest, "--yes"]
    failed = subprocess.run(command, capture_output=True, preexec_fn=fill_disk, check=False)
    assert (failed.returncode, b"File too large" in failed.stderr) == (1, True), failed.stderr
    # As a crash in the middle of a write leaves it.
    (east.state / f"approvals/approved/{digest}.json.partial").write_text('{"format_v')
    assert (set(east.approved()), set(east.pending())) == (approved, {digest})
    total.compute()
    assert "east" in refusal_of(mean).sites
    approve_everywhere(operators)
    mean.compute()


def fields(*parts):
    """As docs/policy.md describes it."""
    digest = hashlib.sha256()
    for part in parts:
        each = part.encode() if isinstance(part, str) else part
        digest.update(b"%d," % each if isinstance(each, int) else b"%d:%s" % (len(each), each))
    return digest.digest()


def test_the_hash_never_changes(session, table):
    """Sites store these. If this fails, every approval in the world has become void."""
    float64, integer, text, integers, texts = 11, 1, 3, 5, 6

    def tensor(number):
        elements = hashlib.sha256(struct.pack("<d", number)).digest()
        return fields("insitu tensor 1", float64, 0, elements)

    calls = []

    def call(op, attributes, *inputs):
        flat = [part for name in sorted(attributes) for part in (name, *attributes[name])]
        calls.append(fields("insitu call 1", op, len(attributes), *flat, *inputs))
        return fields("insitu output 1", calls[-1], 0)

    def read(name):
        where = {"dataset": (text, "visits"), "form": (text, "vector")}
        return call("read", {**where, "columns": (texts, 1, name)})

    w = fields("insitu parameter 1", "w", "float64()")
    formula = fields("insitu formula 1", "add", "", 2, w, tensor(0.5), 0)
    weight = fields("insitu open input 1", 1, float64, 0, "parameter(w) + 0.5", formula)
    inputs = [fields("insitu input 1", each) for each in (tensor(18), weight)]
    mask = call("greater", {}, read("age"), inputs[0])
    bmi = call("compress", {"axis": (integer, 0)}, read("bmi"), mask)
    total = call("sum", {"axis": (integers, 1, 0)}, call("multiply", {}, bmi, inputs[1]))
    stage = fields("insitu stage 1", 2, *inputs, len(calls), *calls, 0, total)
    expected = fields("insitu approval 1", stage).hex()

    program = (table[table["age"] > 18]["bmi"] * (session.parameter("w", 2.0) + 0.5)).sum()
    assert hashes_of(program) == [expected]
    assert expected == "a22d99498bf7654e0bd133aeecdb58ef4b1336b1fb71182eb583619b0df9dc91"
    assert expected[:12] in str(refusal_of(program))

    # This one also pins how a formula spells shapes and attributes.
    X = table[["age", "bmi"]].to_array()
    centred = ((X - X.mean(axis=0)) @ (2 * session.parameter("w", np.ones(2)))).sum()
    assert hashes_of(centred)[1] == (
        "4131676d1c7a7f7df59d89248cf5bf8e408de39b967b46e371763a72dedf7ad9"
    )
