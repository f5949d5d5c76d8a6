"""Validates a scikit-learn classifier at three sites, none of which shows its rows or scores.

The data are the RAND Health Insurance Experiment's 20,190 rows (public domain), as shipped in
statsmodels. The model predicts whether a person visits a doctor at all.
"""

import sys
import tempfile
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import statsmodels.api as sm
from skl2onnx import to_onnx
from sklearn.ensemble import RandomForestClassifier

import insitu

SITES = ("east", "north", "south")
RESPONSE = "mdvis"
# The exported model computes in float32.
TOLERANCE = 1e-5


def metrics(label: Any, risk: Any, visited: Any) -> dict[str, Any]:
    """Serves lazy arrays and NumPy's alike."""
    return {
        "mean risk": risk.mean(),
        "observed": visited.mean(),
        "accuracy": (label == visited).mean(),
        "Brier score": ((risk - visited) ** 2).mean(),
    }


def validate(session: insitu.Session, path: Path, predictors: list[str]) -> list[float]:
    model = session.load_model(path)
    for each in (*model.inputs, *model.outputs):
        print(f"{each.name}: {each.type.WhichOneof('value')}")

    table = session.table("randhie")
    label, probabilities = model(table[predictors].to_array().astype("float32"))
    risk = probabilities[:, 1]
    results = insitu.compute(*metrics(label, risk, table[RESPONSE] > 0).values())
    run = session.last_run
    print(f"\n{run.rounds} round trip")
    for site in run.sites:
        print(f"{site}: scored {run.rows[site]:,} rows, released {run.bytes_released[site]} bytes")

    try:
        risk.compute()
    except insitu.PolicyError as refusal:
        print(f"\nAsking for each row's score raises PolicyError:\n{refusal}\n")
    else:
        sys.exit("The sites released their rows' scores.")
    return list(results)


def main() -> None:
    data = sm.datasets.randhie.load_pandas().data
    predictors = [name for name in data.columns if name != RESPONSE]
    training, pooled = data.iloc[::4], data.drop(data.index[::4])
    forest = RandomForestClassifier(30, max_depth=6, random_state=0)
    forest.fit(training[predictors].to_numpy(np.float32), (training[RESPONSE] > 0).astype(int))
    X = pooled[predictors].to_numpy(np.float32)

    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        onnx.save(to_onnx(forest, X[:1]), folder / "forest.onnx")
        for position, site in enumerate(SITES):
            pooled.iloc[position :: len(SITES)].to_csv(folder / f"{site}.csv", index=False)
        sites = {site: {"randhie": folder / f"{site}.csv"} for site in SITES}
        policy = {"mode": "aggregate", "allow": ["models"]}
        with insitu.local_cluster(sites, policy=policy) as cluster:
            results = validate(cluster.connect(), folder / "forest.onnx", predictors)

    visited = pooled[RESPONSE].to_numpy() > 0
    expected = metrics(forest.predict(X), forest.predict_proba(X)[:, 1], visited)
    print(f"{'':<12}{'insitu':>10}{'scikit-learn, pooled':>22}")
    for result, (metric, value) in zip(results, expected.items(), strict=True):
        print(f"{metric:<12}{result:>10.6f}{value:>22.6f}")
    if not np.allclose(results, list(expected.values()), rtol=0, atol=TOLERANCE):
        sys.exit(f"The results differ by more than {TOLERANCE}.")


if __name__ == "__main__":
    main()
