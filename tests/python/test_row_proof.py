"""Whatever the daemons prove about a model's rows, local ONNX Runtime must bear out."""

import collections
import os

import numpy as np
import onnx
import pandas as pd
import pytest
from skl2onnx import to_onnx
from sklearn import (
    cluster,
    decomposition,
    ensemble,
    linear_model,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
)
from sklearn.compose import make_column_transformer
from sklearn.impute import SimpleImputer
from sklearn.pipeline import make_pipeline

import insitu
from row_oracle import (
    NODE_CASES,
    assert_keeps_rows_apart,
    local_session,
    make_trial,
    read_case,
    trials,
)
from support import lift


def proved_shapes(session, trial, model=None):
    """The shapes of the outputs as planned, or a PlanError. Nothing is run."""
    rows = session.table("positions")["i"].astype(np.int64)
    inputs = {
        name: np.take(lift(session, array), rows, axis=trial.axes[name])
        for name, array in trial.take([0]).items()
    }
    results = session.load_model(model or trial.model)(inputs)
    return [each.shape for each in (results if isinstance(results, tuple) else [results])]


def sampled_cases():
    """Each case with INSITU_ALL_ROW_PROOFS=1, else two of each op and a few larger graphs."""
    by_op = collections.defaultdict(list)
    for folder in sorted(NODE_CASES.iterdir()):
        if case := read_case(folder):
            nodes = case[0].graph.node
            by_op[nodes[0].op_type if len(nodes) == 1 else None].append((folder.name, case))
    for op, cases in by_op.items():
        if os.environ.get("INSITU_ALL_ROW_PROOFS") == "1":
            yield from cases
        else:
            yield from cases[:: max(len(cases) - 1, 1) if op else 40]


def runnable_trials():
    for name, case in sampled_cases():
        for trial in trials(*case):
            try:
                local = local_session(trial.model)
                local.run(None, trial.arrays)
            except Exception:  # ONNX Runtime lacks some kernels.
                continue
            yield name, trial, local


def test_no_proof_for_a_node_case_is_wrong(public_cluster):
    accepted, refused = collections.Counter(), collections.Counter()
    for name, trial, local in runnable_trials():
        op = trial.model.graph.node[-1].op_type
        try:
            with public_cluster.connect() as session:
                shapes = proved_shapes(session, trial)
        except insitu.PlanError as error:
            if "row" not in str(error):
                raise
            refused[op] += 1
            continue
        try:
            assert_keeps_rows_apart(trial, local, shapes)
        except Exception as error:
            pytest.fail(f"{name}, with rows on {trial.axes}: {error}")
        accepted[op] += 1
    print(f"accepted {accepted.total()} of {len(accepted)} ops; refused {refused.total()}")
    assert accepted.total() >= 450
    assert len(accepted) >= 145
    assert refused.total() >= 580


@pytest.mark.parametrize("node", ["Softmax<axis = 0>(x)", "Trilu(x)", "CumSum(x, zero)"])
def test_the_oracle_notices_mixed_rows(node):
    model = onnx.parser.parse_model(
        '<ir_version: 10, opset_import: ["": 21]>'
        f"g (float[N, 3] x) => (float[N, 3] y) <int64 zero = {{0}}> {{ y = {node} }}"
    )
    trial = make_trial(model, {"x": np.arange(12, dtype=np.float32).reshape(4, 3)}, {"x": 0})
    with pytest.raises(AssertionError):
        assert_keeps_rows_apart(trial, local_session(trial.model), [(None, 3)])


def check_estimator(session, estimator, features, arrays):
    """Proves the model as exported, ZipMap included, and tries it without."""
    opsets = {"": 17, "ai.onnx.ml": 3}
    exported = to_onnx(estimator, features[:1], target_opset=opsets)
    options = {"zipmap": False} if hasattr(estimator, "classes_") else None
    plain = to_onnx(estimator, features[:1], target_opset=opsets, options=options)
    trial = make_trial(plain, arrays, dict.fromkeys(arrays, 0))
    shapes = proved_shapes(session, trial, exported)
    assert_keeps_rows_apart(trial, local_session(trial.model), shapes)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "estimator",
    [
        linear_model.LinearRegression(),
        linear_model.LogisticRegression(),
        ensemble.RandomForestClassifier(3, random_state=0),
        ensemble.GradientBoostingClassifier(n_estimators=3, random_state=0),
        ensemble.GradientBoostingRegressor(n_estimators=3, random_state=0),
        ensemble.IsolationForest(n_estimators=3, random_state=0),
        svm.SVC(),
        svm.SVC(probability=True, random_state=0),
        svm.SVR(),
        neural_network.MLPClassifier(5, max_iter=5, random_state=0),
        decomposition.PCA(2),
        cluster.KMeans(3, random_state=0),
        naive_bayes.GaussianNB(),
        naive_bayes.MultinomialNB(),
        neighbors.KNeighborsClassifier(),
    ],
    ids=lambda estimator: type(estimator).__name__,
)
def test_exported_estimators_are_proved(public, estimator, classes):
    features = np.random.default_rng(0).uniform(0, 3, (60, 4)).astype(np.float32)
    estimator.fit(features, np.arange(60) % classes)
    check_estimator(public, estimator, features, {"X": features[:7]})


@pytest.mark.filterwarnings("ignore")
def test_an_exported_column_transformer_is_proved(public):
    frame = pd.DataFrame(
        {
            "bmi": np.resize([21.5, np.nan, 30, 26, 24], 60).astype(np.float32),
            "ward": np.resize(["eye", "heart", "lung"], 60).astype(object),
            "children": np.arange(60) % 4,
        }
    )
    columns = make_column_transformer(
        (make_pipeline(SimpleImputer(), preprocessing.StandardScaler()), ["bmi"]),
        (preprocessing.OneHotEncoder(), ["ward"]),
        (preprocessing.OneHotEncoder(drop="first"), ["children"]),
    )
    pipeline = make_pipeline(columns, linear_model.LogisticRegression())
    pipeline.fit(frame, np.arange(60) % 2)
    check_estimator(public, pipeline, frame, {c: frame[[c]].to_numpy()[:7] for c in frame})
