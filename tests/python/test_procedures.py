"""What all procedures share: their clients, approvals, progress and manifests."""

import io
import json
import re
import subprocess

import numpy as np
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from google.protobuf import json_format

import insitu
from approval_support import APPROVED, Operator
from cli_support import assert_fails, cli, cli_json, to
from insitu.v1.coordinator_pb2 import SubmitResponse
from support import ROOT, raises_at_next_line, split, write_sites

FORMULA = "event ~ age + bmi"
SETTINGS = ["--set=response=event", "--set=family=binomial", '--set=terms=["age", "bmi"]']


@pytest.fixture(scope="module")
def expected(visits):
    return smf.logit(FORMULA, visits).fit(disp=False)


@pytest.fixture(scope="module")
def plain_cluster(visit_files):
    with insitu.local_cluster(visit_files, tls=False) as cluster:
        yield cluster


def fit_logistic(table, **options):
    return insitu.stats.glm(FORMULA, table, family="binomial", **options)


def estimates_in(reply):
    return reply["outputs"][0]["value"]["columns"][1]["data"]


def test_the_examples_of_the_manual(plain_cluster, expected):
    manual = (ROOT / "docs/procedures.md").read_text()
    with plain_cluster.connect() as session:
        names = {"insitu": insitu, "s": session}
        exec("".join(re.findall(r"```python\n(.*?)```", manual, re.DOTALL)), names)
    np.testing.assert_allclose(names["fit"].params, expected.params, rtol=1e-8)

    [script] = re.findall(r"```sh\n(.*?)```", manual, re.DOTALL)
    commands = script.replace("127.0.0.1:7000", plain_cluster.address).split("\n\n")
    printed, reply = (subprocess.check_output(["bash", "-c", c], text=True) for c in commands)
    assert "Intercept" in printed
    estimates = json_format.Parse(reply, SubmitResponse()).status.results[0].table.columns[1]
    np.testing.assert_allclose(np.frombuffer(estimates.values.raw_data), expected.params, rtol=1e-8)


def test_the_command_line_takes_options_from_a_file_and_writes_a_manifest(
    default_cluster, guarded, expected, tmp_path
):
    options = {"response": "event", "family": "poisson", "terms": ["age", "bmi"]}
    (tmp_path / "options.json").write_text(json.dumps(options), encoding="utf-16")
    reply = cli_json(
        *("stats", "glm", *to(default_cluster), "--dataset=visits", "--set=family=binomial"),
        *("--options", tmp_path / "options.json", "--manifest", tmp_path / "manifest.json"),
    )
    np.testing.assert_allclose(estimates_in(reply), expected.params, rtol=1e-8)
    written = json.loads((tmp_path / "manifest.json").read_text())
    pythons = fit_logistic(guarded.table("visits")).manifest()
    assert written["options"] == options | {"family": "binomial"}
    assert written.keys() == pythons.keys()
    for key in ("sources", "rows", "total_rows", "client_version"):
        assert written[key] == pythons[key]


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (["gml"], "glm"),
        (["glm", *SETTINGS, "--set=famly=gamma"], "famly"),
        (["glm", *SETTINGS, "--set=terms=[age"], "not JSON"),
        (["glm", *SETTINGS, "--set=response=evnt"], "event"),
        (["glm", *SETTINGS, "--exclude=west"], "west"),
    ],
)
def test_a_mistake_on_the_command_line_is_named(default_cluster, words, message):
    assert_fails(["stats", *words, *to(default_cluster), "--dataset=visits"], message)


def test_an_error_names_the_callers_line(guarded):
    table = guarded.table("visits")
    with raises_at_next_line(insitu.PolicyError, "rare", "north", "min_cell"):
        insitu.stats.glm("event ~ rare", table, family="binomial")
    with raises_at_next_line(insitu.PlanError, "DataFrame"):
        insitu.stats.glm(FORMULA, pd.DataFrame({"event": [1], "age": [2], "bmi": [3]}))


def test_a_result_lists_its_rows_and_its_manifest_follows_the_cohort(guarded, visits, tmp_path):
    table = guarded.table("visits")
    fit, again, other = (fit_logistic(table[table["age"] > age]) for age in (20, 20, 21))
    used = visits[visits["age"] > 20].dropna(subset="bmi")
    assert fit.rows == used.groupby("site").size().to_dict()
    assert f"{len(used)} rows, from east ({fit.rows['east']})" in str(fit.summary())

    fit.write_manifest(tmp_path / "manifest.json")
    manifest = json.loads((tmp_path / "manifest.json").read_text())
    assert manifest == again.manifest()
    assert manifest["input_sha256"] != other.manifest()["input_sha256"]
    versions = {each.site: each.version for each in guarded.datasets()}
    assert {each["site"]: each["dataset_version"] for each in manifest["sources"]} == versions


def test_a_manifests_programs_are_those_of_the_audit_log(default_cluster, guarded):
    manifest = fit_logistic(guarded.table("visits")).manifest()
    log = cli("audit", "show", "--config", default_cluster.workers["east"].config, "--json")
    assert manifest["program_sha256"]
    assert all(program in log for program in manifest["program_sha256"])


def test_a_progress_bar_shows_only_when_wanted(guarded, monkeypatch):
    screen = io.StringIO()
    monkeypatch.setattr("sys.stderr", screen)
    fit_logistic(guarded.table("visits"))
    assert screen.getvalue() == ""
    fit_logistic(guarded.table("visits"), progress=True)
    assert "glm" in screen.getvalue()


def test_one_approval_of_the_dry_runs_stages_covers_the_fit(visits, expected, tmp_path):
    files = write_sites(tmp_path, "visits", split(visits, {"east": 100, "north": None}))
    with insitu.local_cluster(files, policy=APPROVED) as cluster, cluster.connect() as session:
        operators = [Operator(cluster, site) for site in files]
        table = session.table("visits")
        plan = insitu.stats.glm.dry_run(FORMULA, table, family="binomial")
        assert not plan.incomplete
        assert all(sites == ["east", "north"] for sites in plan.stages["approving_sites"])
        assert operators[0].pending() == {}

        with pytest.raises(insitu.PolicyError) as refusal:
            fit_logistic(table)
        assert refusal.value.rule == "approval"
        for operator in operators:
            assert set(operator.approve_all()) == set(plan.hashes)
        np.testing.assert_allclose(fit_logistic(table).params, expected.params, rtol=1e-8)

        with pytest.raises(insitu.PolicyError, match="approv"):
            insitu.stats.describe(table[["age"]])

        cluster.workers["north"].kill()
        with pytest.raises(insitu.UnavailableError, match="north"):
            fit_logistic(table, timeout=0.5)
