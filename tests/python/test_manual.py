"""The manual's fragments run on one study."""

import base64
import re
import shutil
import textwrap

import numpy as np
import onnx
import pandas as pd
import pytest

import insitu
from manual_support import blocks, run_shell
from small_models import save_model
from support import ROOT, free_port, merge_sites, run_python, split, write_sites

RISK = """risk (float[N, 2] x) => (float[N] p) <float[2] w = {0.03, -0.06}> {
  z = MatMul(x, w)
  p = Sigmoid(z)
}"""
# What the fragments take for granted.
PRELUDE = """
import hashlib, numpy as np, onnx, insitu
s = session = insitu.connect({hub!r}, identity="my-identity")
worker = insitu.connect_worker({north!r}, identity="my-identity")
sites = {{"north": {{"visits": "north.csv"}}}}
t = s.table("visits")
X, y, w = t[["age", "bmi"]].to_array(), t["event"], np.zeros(2)
a = b = x = np.ones((2, 2), "float32")
model_bytes = open("risk.onnx", "rb").read()
"""
FRAGMENTS = {
    "python": "analyst audit formulas jobs models nd4j policy profiling regression summaries "
    "survival validation",
    "sh": "audit configuration coordinator-operator jobs models monitoring profiling "
    "regression site-operator validation",
}


def make_rows():
    random, count = np.random.default_rng(5), 900
    pick = lambda *levels: random.choice(levels, count)  # noqa: E731
    numbers = {"age": (60, 10), "bmi": (27, 4), "chol": (220, 30), "y": (0, 1)}
    return pd.DataFrame(
        {name: random.normal(*law, count).round(2) for name, law in numbers.items()}
        | {"event": pick(0, 1), "disease": pick(0, 1), "sex": pick(1, 2), "cp": pick(1, 2, 3)}
        | {"ward": pick("eye", "heart", "lung"), "arm": pick("placebo", "drug")}
        | {"time": random.uniform(1, 900, count).round(), "status": pick(1, 2, 2)}
    )


class Study:
    def __init__(self, folder, cluster, port):
        self.folder, self.cluster = folder, cluster
        self.hub, self.north = cluster.address, cluster.workers["north"].address
        config = cluster.workers["north"].config
        identity = "--identity my-identity"
        self.substitutes = {
            "hub.example.org:7000": self.hub,
            "--coordinator 127.0.0.1:7000": f"--coordinator {self.hub} {identity}",
            "127.0.0.1:7001": self.north,
            "127.0.0.1:7080": f"127.0.0.1:{port}",
            'identity="analyst-1"': 'identity="my-identity"',
            "-plaintext": "-cacert my-identity/ca.pem -cert my-identity/cert.pem "
            "-key my-identity/key.pem",
            "north.yaml": str(config),
            "worker.yaml": str(config),
            "coordinator.yaml": cluster._coordinator.config_path,
            "HASH": f"$(insitu audit verify --config {config} --json | grep -oE '[0-9a-f]{{64}}')",
        }

    def text(self, page, language, chosen=slice(None)):
        text = "\n".join(blocks(f"docs/{page}.md", language)[chosen])
        assert text
        pattern = "|".join(map(re.escape, self.substitutes))
        return re.sub(pattern, lambda found: self.substitutes[found[0]], text)

    def run(self, language, text):
        if language == "sh":
            return run_shell(text, self.folder)
        (self.folder / "study.py").write_text(PRELUDE.format(**vars(self)) + text)
        return run_python("study.py", cwd=self.folder)


@pytest.fixture(scope="module")
def study(tmp_path_factory):
    folder, port = tmp_path_factory.mktemp("manual"), free_port()
    frames = split(make_rows(), {"east": 300, "north": 300, "south": None})
    sites = merge_sites(*(write_sites(folder, name, frames) for name in ("visits", "lung")))
    shutil.copy(sites["north"]["visits"], folder / "north.csv")
    save_model(folder / "risk.onnx", RISK)
    (folder / "mean_risk.onnxtxt").write_text(blocks("docs/cli.md", "text")[1])
    policy = {"allow": ["models", "quantiles", "extremes", "event_times"]}
    with insitu.local_cluster(sites, policy=policy, status_port=port) as cluster:
        (folder / "my-identity").symlink_to(cluster.identity())
        yield Study(folder, cluster, port)


@pytest.mark.parametrize(
    ("page", "language"),
    [(page, kind) for kind, pages in FRAGMENTS.items() for page in pages.split()],
)
def test_a_pages_fragments_run(study, page, language):
    if page == "profiling" and not shutil.which("dot"):
        pytest.skip("needs Graphviz, which scripts/test installs")
    model = onnx.load(study.folder / "risk.onnx")
    try:
        study.run(language, study.text(page, language))
    finally:
        onnx.save(model, study.folder / "risk.onnx")


def test_the_rpc_reference_gives_numpys_answers_and_stubs(study):
    output = study.run("sh", study.text("rpc", "sh"))
    assert "JOB_STATE_FAILED" not in output
    assert '"error"' not in output
    results = [base64.b64decode(text) for text in re.findall(r'"raw_?[dD]ata": "(.*)"', output)]
    assert np.frombuffer(results[0])[0] == pytest.approx(make_rows()["age"].mean(), rel=1e-12)
    assert np.frombuffer(results[-1], "float32").tolist() == [2, 3]
    assert (
        "class CoordinatorClient" in (study.folder / "stubs/csharp/CoordinatorGrpc.cs").read_text()
    )
    assert "rpc :DetachJob" in next(study.folder.rglob("jobs_services_pb.rb")).read_text()


def test_the_rpc_reference_has_each_method():
    sections = (ROOT / "docs/rpc.md").read_text().split("\n## ")
    for service in ("Coordinator", "Jobs", "Worker"):
        [section] = [each for each in sections if each.startswith(f"`insitu.v1.{service}`")]
        cells = "".join(re.findall(r"^\| (`[^|]*)", section, re.MULTILINE))
        protocol = (ROOT / f"proto/insitu/v1/{service.lower()}.proto").read_text()
        assert set(re.findall(r"\w+", cells)) == set(re.findall(r"rpc (\w+)", protocol))


def test_a_new_analyst_joins_by_the_page(study, tmp_path):
    authority = study.cluster._authority.folder
    request, connect = (study.text("analyst", "sh", slice(i, i + 1)) for i in range(2))
    sign = f"insitu pki sign my-identity/request.pem --ca {authority} --role analyst\n"
    assert "visits" in run_shell(request + sign + connect, tmp_path)


def test_the_certificates_page_makes_and_revokes_identities(tmp_path):
    setting_up, revoking = blocks("docs/certificates.md", "sh")[:2]
    run_shell(setting_up + revoking.splitlines()[0], tmp_path)
    assert (tmp_path / "north-identity/cert.pem").exists()


@pytest.mark.parametrize("page", ["README.md", "docs/debugging.md"])
def test_the_examples_that_end_in_a_refusal(study, page, tmp_path):
    for name in ("north.csv", "south.csv"):
        shutil.copy(study.folder / "north.csv", tmp_path / name)
    script = textwrap.indent(blocks(page, "python")[0], " ")
    guarded = f"try:\n{script}\nexcept insitu.PolicyError as error:\n print('refused', error.rule)"
    assert "refused shape" in run_python("-c", guarded, cwd=tmp_path)
