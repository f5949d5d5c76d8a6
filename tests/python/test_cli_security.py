"""The command line with identities, the relay, declared parameters and secure aggregation."""

import re
from pathlib import Path

import numpy as np
import pytest

import insitu
from cli_support import approve_pending, assert_fails, cli, cli_json, results, to
from small_models import SCORE, run_locally, save_model
from support import assert_same

SCALED_SUM = """
instructions { op { name: "multiply" } inputs: [1, 2] outputs: 3 }
instructions { op { name: "sum" } inputs: 3 outputs: 4 }
outputs: 4
constants { id: 2 parameter: "scale" }
"""
GRAPH = """g (double[N] x, double scale) => (double total) {
  scaled = Mul(x, scale)
  total = ReduceSum<keepdims = 0>(scaled)
}"""


@pytest.fixture(autouse=True)
def _in_a_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    Path("program").write_text(SCALED_SUM)
    for number in (2, 3):
        np.save(f"{number}.npy", float(number))


@pytest.fixture(scope="module")
def dialling(visit_files):
    """One site, which dials out and approves each stage."""
    policy = {"mode": "approved", "analysts": ["analyst"], "expires": "2999-01-02"}
    with insitu.local_cluster(
        {"öst": visit_files["east"]}, policy=policy, dial_out=True
    ) as started:
        yield started


def test_the_identity_comes_from_the_flag_or_else_the_variable(
    default_cluster, dialling, monkeypatch
):
    workers = ["workers", "--coordinator", default_cluster.address]
    assert_fails(workers, "identity", "insitu doctor")
    assert_fails([*workers, "--identity", ""], "empty", code=2)
    assert_fails([*workers, "--identity", "nowhere"], "nowhere")
    assert_fails([*workers, "--identity", default_cluster.identity("x", "site")], "role", code=3)
    monkeypatch.setenv("INSITU_IDENTITY", str(dialling.identity()))
    assert_fails(workers, "CA", "insitu doctor")
    assert "north" in cli(*workers, "--identity", default_cluster.identity())
    assert "online (dials in)" in cli("workers", "--coordinator", dialling.address)


def test_plain_text_beyond_loopback_needs_its_flag():
    with insitu.local_cluster({"north": {}}, tls=False) as plain:
        # It is no loopback address, yet the kernel takes it for this machine.
        workers = ["workers", "--coordinator", plain.address.replace("127.0.0.1", "0.0.0.0")]
        assert_fails(workers, "loopback")
        assert "north" in cli(*workers, "--plaintext-beyond-loopback")


def test_the_coordinator_relays_ops_datasets_and_models(dialling):
    at = [*to(dialling), "--site", "öst"]
    assert "matmul" in cli("ops", *at)
    assert re.search(
        r"visits +öst +approved, .*expires 2999-01-02, for named", cli("datasets", *at)
    )
    x = np.float32([[40, 22.5]])
    np.save("x.npy", x)
    cli("model", "load", "m", save_model("m.onnx", SCORE), *at)
    assert_same(results("model", "run", "m", "X=x.npy", *at)["risk"], run_locally(SCORE, X=x)[0])
    assert_fails(["ops", *to(dialling), "--site", "west"], "west")
    assert_fails(["model", "run", "m", *to(dialling, analyst="eve"), "--site", "öst"], code=3)


def test_one_approval_covers_a_programs_parameter_however_it_is_bound(dialling, visits):
    run = ["run", "program", *to(dialling), "--dataset", "1=visits:age"]
    assert_fails(run, "--parameter scale=FILE.npy")
    assert_fails([*run, "--parameter", "scael=2.npy"], "scael", "declared parameter")
    assert_fails([*run, "--parameter", "scale=2.npy", "--input", "2=2.npy"], "twice")
    assert_fails([*run, "--parameter", "scale=2.npy"], "approv", code=3)
    approve_pending(dialling.workers["öst"])
    for binding in (["--parameter", "scale=3.npy"], ["--input", "2=3.npy"]):
        assert results(*run, *binding)["4"] == 3 * visits["age"][:47].sum()


def test_a_graphs_input_is_a_parameter_only_if_declared(dialling, visits):
    run = ["run", save_model("g.onnx", GRAPH), *to(dialling), "--dataset", "x=visits:event"]
    assert_fails([*run, "--parameter", "scale=2.npy"], code=3)
    approve_pending(dialling.workers["öst"])
    assert results(*run, "--parameter", "scale=3.npy")["total"] == 3 * visits["event"][:47].sum()
    assert_fails([*run, "--input", "scale=3.npy"], code=3)


def test_secure_aggregation_hides_each_sites_rows(default_cluster, visits):
    run = ["run", "program", *to(default_cluster), "--dataset", "1=visits:age"]
    run += ["--parameter", "scale=2.npy"]
    assert cli_json(*run)["report"]["secure_aggregation"] is False
    run.append("--secure-aggregation")
    printed = cli_json(*run)
    assert printed["outputs"][0]["value"]["data"] == [2 * visits["age"].sum()]
    report = printed["report"]
    assert (report["secure_aggregation"], report["total_rows"]) == (True, len(visits))
    assert [site["rows"] for site in report["sites"]] == [None] * 3
    assert re.search(f"(?s)east +hidden .*pooled {len(visits)} rows", cli(*run))
