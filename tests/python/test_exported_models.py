"""Models from real exporters, on a worker and over three sites, equal local onnxruntime."""

import os
from pathlib import Path

import numpy as np
import onnx
import pandas as pd
import pytest
import tritonclient.grpc as triton
from skl2onnx import to_onnx
from sklearn.compose import ColumnTransformer
from sklearn.ensemble import RandomForestClassifier
from sklearn.impute import SimpleImputer
from sklearn.linear_model import LogisticRegression
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import OneHotEncoder, StandardScaler

import insitu
from onnx_oracle import difference, local_session
from support import PUBLIC, split, write_sites

ROWS_PER_SITE = {"east": 4000, "north": 61, "south": 1500}
NUMBERS = ["age", "bmi"]
WARDS = ["eye", "größe", "heart"]


def cluster_with(frame, lengths, folder):
    """Has the rows as `open`, which is public, and as `closed`, which releases aggregates."""
    files = write_sites(folder, "open", split(frame, lengths))
    sites = {
        site: {"open": {"path": paths["open"], "policy": PUBLIC}, "closed": paths["open"]}
        for site, paths in files.items()
    }
    return insitu.local_cluster(sites, policy={"mode": "aggregate", "allow": ["models"]})


@pytest.fixture(scope="module")
def patients():
    random = np.random.default_rng(3)
    count = sum(ROWS_PER_SITE.values())
    frame = pd.DataFrame(
        {
            "age": random.integers(18, 90, count).astype(float),
            "bmi": random.normal(27, 5, count).round(1),
            "ward": random.choice(WARDS, count),
        }
    )
    risk = (frame["age"] - 55) / 15 + (frame["bmi"] - 27) / 5 + (frame["ward"] == "heart")
    frame["grade"] = np.digitize(risk + random.logistic(size=count), [-1, 1.5]) * 2 + 1
    frame.loc[::19, "bmi"] = np.nan
    return frame


@pytest.fixture(scope="module")
def cluster(patients, tmp_path_factory):
    with cluster_with(patients, ROWS_PER_SITE, tmp_path_factory.mktemp("patients")) as running:
        yield running


class Exported:
    """A classifier with ZipMap, as skl2onnx exports it by default, and its local results."""

    def __init__(self, kind, patients):
        self.kind = kind
        typed = patients.astype(dict.fromkeys(NUMBERS, np.float32) | {"ward": object})
        if kind == "pipeline":
            numbers = make_pipeline(SimpleImputer(), StandardScaler())
            columns = [("numbers", numbers, NUMBERS), ("text", OneHotEncoder(), ["ward"])]
            estimator = make_pipeline(ColumnTransformer(columns), LogisticRegression())
            X = typed[[*NUMBERS, "ward"]]
            self.feeds = {name: X[[name]].to_numpy() for name in X}
        else:
            estimator = RandomForestClassifier(15, max_depth=6, random_state=0)
            X = np.ascontiguousarray(typed[NUMBERS].fillna(0))
            self.feeds = {"X": X}
        estimator.fit(X, patients["grade"])
        self.model = to_onnx(estimator, X[:1])
        assert "ZipMap" in [node.op_type for node in self.model.graph.node]
        self.labels, self.maps = local_session(self.model).run(None, self.feeds)
        self.scores = pd.DataFrame(self.maps).to_numpy(np.float32)
        np.testing.assert_allclose(self.scores, estimator.predict_proba(X), atol=1e-5)

    def apply(self, session, table):
        model = session.load_model(self.model)
        if self.kind == "pipeline":
            numbers = {name: table[name].astype("float32")[:, None] for name in NUMBERS}
            return model(ward=table["ward"][:, None], **numbers)
        X = table[NUMBERS].to_array()
        return model(np.where(np.isnan(X), 0, X).astype("float32"))


@pytest.fixture(scope="module", params=["pipeline", "forest"])
def exported(request, patients):
    return Exported(request.param, patients)


def test_a_worker_gives_the_signature_and_a_list_of_dicts(cluster, exported):
    with cluster.workers["north"].connect() as client:
        client.load_model("grade", exported.model)
        metadata = client.model_metadata("grade")
        results = client.run_model("grade", exported.feeds)
        as_lists = {name: array[:3].tolist() for name, array in exported.feeds.items()}
        few = client.run_model("grade", as_lists, ["output_probability"])
    assert list(metadata.inputs) == list(exported.model.graph.input)
    assert list(metadata.outputs) == list(exported.model.graph.output)
    assert difference(results, [exported.labels, exported.maps], atol=1e-6) is None
    assert difference(few, [exported.maps[:3]], atol=1e-6) is None


def test_tritons_client_gets_labels_and_probabilities(cluster, exported):
    north = cluster.workers["north"]
    with north.connect() as client:
        client.load_model("grade", exported.model)
    identity = cluster.identity()
    with triton.InferenceServerClient(
        north.address,
        ssl=True,
        root_certificates=identity / "ca.pem",
        private_key=identity / "key.pem",
        certificate_chain=identity / "cert.pem",
        channel_args=[("grpc.enable_http_proxy", 0)],
    ) as client:
        inputs = [
            triton.InferInput(
                each.name, exported.feeds[each.name].shape, each.datatype
            ).set_data_from_numpy(exported.feeds[each.name])
            for each in client.get_model_metadata("grade").inputs
        ]
        result = client.infer("grade", inputs)
    assert difference(result.as_numpy("output_label"), exported.labels) is None
    assert difference(result.as_numpy("output_probability"), exported.scores, atol=1e-6) is None


def test_public_sites_give_each_rows_score(cluster, exported):
    with cluster.connect() as session:
        labels, scores = exported.apply(session, session.table("open"))
        assert (scores.shape, scores.dtype) == ((None, 3), np.float32)
        results = list(insitu.compute(labels, scores))
    assert difference(results, [exported.labels, exported.scores], atol=1e-6) is None


def test_guarded_sites_give_aggregates_of_the_scores(cluster, exported, patients):
    with cluster.connect() as session:
        table = session.table("closed")
        labels, scores = exported.apply(session, table)
        mean, accuracy, by_ward = insitu.compute(
            scores.mean(axis=0),
            (labels == table["grade"]).mean(),
            table.assign(severe=scores[:, 2]).groupby("ward")["severe"].sum(),
        )
        assert (session.last_run.rounds, session.last_run.sites) == (1, list(ROWS_PER_SITE))
        with pytest.raises(insitu.PolicyError):
            scores.compute()
    local = exported.scores.astype(float)
    np.testing.assert_allclose(mean, local.mean(axis=0), rtol=1e-5)
    assert accuracy == pytest.approx((exported.labels == patients["grade"]).mean(), abs=1e-12)
    expected = pd.Series(local[:, 2]).groupby(patients["ward"]).sum()
    assert by_ward["severe"].to_dict() == pytest.approx(expected.to_dict(), rel=1e-5)


@pytest.mark.skipif(
    not os.environ.get("INSITU_TEST_MINILM"),
    reason="set INSITU_TEST_MINILM to the path of Xenova/all-MiniLM-L6-v2's onnx/model.onnx",
)
def test_a_transformer_gives_the_same_embeddings(tmp_path):
    path = Path(os.environ["INSITU_TEST_MINILM"])
    random = np.random.default_rng(0)
    count, width = 60, 16
    mask = (np.arange(width) < random.integers(4, width + 1, (count, 1))).astype(np.int64)
    ids = random.integers(1000, 30_000, (count, width)) * mask
    feeds = {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)}
    [expected] = local_session(path.read_bytes()).run(None, feeds)

    def sentence_embeddings(states, mask):
        return (states * mask[:, :, None]).sum(axis=1) / mask.sum(axis=1)[:, None]

    columns = [f"token{i}" for i in range(width)]
    lengths = {"east": 25, "north": 15, "south": None}
    with cluster_with(pd.DataFrame(ids, columns=columns), lengths, tmp_path) as cluster:
        client, session = cluster.workers["north"].connect(), cluster.connect()
        client.load_model("minilm", path)
        metadata, graph = client.model_metadata("minilm"), onnx.load(path).graph
        assert list(metadata.inputs) == list(graph.input)
        assert list(metadata.outputs) == list(graph.output)
        assert difference(client.run_model("minilm", feeds), [expected], atol=1e-4) is None

        model = session.load_model(path)

        def embed(dataset):
            ids = session.table(dataset)[columns].to_array().astype(np.int64)
            mask = (ids != 0).astype(np.int64)
            return model(input_ids=ids, attention_mask=mask, token_type_ids=ids * 0), mask

        assert difference(embed("open")[0].compute(), expected, atol=1e-4) is None
        mean = sentence_embeddings(*embed("closed")).mean(axis=0).compute()
        assert difference(mean, sentence_embeddings(expected, mask).mean(axis=0), atol=1e-4) is None
