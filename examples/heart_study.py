"""A study across four hospitals, from their raw files to a regression table.

The data are the UCI Heart Disease databases (CC BY 4.0), collected by Andras Janosi, William
Steinbrunn, Matthias Pfisterer and Robert Detrano. docs/tutorial.md explains each step.
"""

import argparse
import sys
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import insitu

HOSPITALS = ("cleveland", "hungarian", "switzerland", "va")
COLUMNS = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num".split()
PREDICTORS = ["age", "sex", "cp", "trestbps", "thalach", "exang", "oldpeak"]
FORMULA = "disease ~ age + sex + C(cp) + trestbps + thalach + exang + oldpeak"


def dataset_of(hospital: str, folder: Path) -> dict[str, Any]:
    """What the hospital would write in its own configuration."""
    dataset = {
        "path": folder / f"processed.{hospital}.data",
        "columns": COLUMNS,
        "rename": {"num": "disease"},
        "missing": {"*": ["?"], "chol": [0]},
    }
    # Budapest recorded whether there is disease, and the others its grade.
    if hospital != "hungarian":
        dataset["codes"] = {"disease": {0: 0, 1: 1, 2: 1, 3: 1, 4: 1}}
    return dataset


def choose_cohort(heart: insitu.Table) -> insitu.Table:
    heart = heart.categorize("cp", [1, 2, 3, 4]).dropna(["disease", *PREDICTORS])
    return heart[(heart["age"] >= 30) & (heart["trestbps"] > 0)]


def odds_ratios(fit: insitu.stats.GLMResult) -> pd.DataFrame:
    low, high = np.exp(fit.conf_int()).T.to_numpy()
    ratios = {"odds ratio": np.exp(fit.params), "2.5%": low, "97.5%": high, "p": fit.pvalues}
    return pd.DataFrame(ratios).drop("Intercept")


def show(title: str, result: object) -> None:
    print(f"\n== {title} ==\n\n{result}")


def study(session: insitu.Session, out: Path | None) -> None:
    heart = session.table("heart")
    cohort = choose_cohort(heart)
    show("Cohort", f"{cohort.count()} of {heart.count()} patients")

    table_1 = insitu.stats.describe(
        cohort, [*PREDICTORS, "chol"], by="disease", categorical=["sex", "exang"]
    )
    show("Table 1", table_1)
    show(
        "Chest pain by sex",
        insitu.crosstab(cohort["cp"], cohort["sex"].categorize([0, 1])).compute(),
    )

    fit = insitu.stats.glm(FORMULA, cohort, family="binomial")
    show("Model", fit)
    show("Odds ratios", odds_ratios(fit).to_string(float_format="{:.3g}".format))

    try:
        insitu.stats.glm(FORMULA + " + C(slope)", cohort, family="binomial")
    except insitu.PolicyError as refusal:
        show("A model that a hospital refuses", refusal)

    elsewhere = choose_cohort(session.table("heart", exclude=["cleveland"]))
    held_out = choose_cohort(session.table("heart", sites=["cleveland"]))
    trained = insitu.stats.glm(FORMULA, elsewhere, family="binomial")
    show("Fitted elsewhere, validated in Cleveland", insitu.stats.validate(trained, held_out))

    if out is not None:
        out.mkdir(parents=True, exist_ok=True)
        table_1.table.to_html(out / "table_1.html")
        odds_ratios(fit).to_csv(out / "odds_ratios.csv")
        fit.write_manifest(out / "manifest.json")
        (out / "heart.onnx").write_bytes(fit.to_onnx().SerializeToString())


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds processed.cleveland.data and the rest")
    parser.add_argument("--out", type=Path, help="a folder for the tables, manifest and model")
    arguments = parser.parse_args()
    sites = {each: {"heart": dataset_of(each, arguments.folder)} for each in HOSPITALS}
    for datasets in sites.values():
        if not (path := datasets["heart"]["path"]).is_file():
            sys.exit(f"{path} is not there")
    # The results that the study prints mark their withheld cells.
    warnings.filterwarnings("ignore", ".*withheld small cells")
    with insitu.local_cluster(sites) as cluster:
        study(cluster.connect(), arguments.out)


if __name__ == "__main__":
    main()
