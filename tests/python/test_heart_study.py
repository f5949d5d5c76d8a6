"""The heart study, as the example and the tutorial do it, beside the pooled rows' answers."""

import json
import re

import numpy as np
import onnxruntime
import pandas as pd
import pytest
import statsmodels.formula.api as smf
from sklearn.metrics import roc_auc_score

from support import ROOT, run_python

HEART = ROOT.parent / "shared/data/heart"
pytestmark = pytest.mark.skipif(not HEART.exists(), reason="../shared/data is absent")

COLUMNS = "age sex cp trestbps chol fbs restecg thalach exang oldpeak slope ca thal num"
FORMULA = "disease ~ age + sex + C(cp) + trestbps + thalach + exang + oldpeak"
REFUSAL = (
    r"hungarian refused \S*study.py:\d+: `C\(slope\)\[T\.3\]` covers fewer than 3 rows "
    r"\(min_cell\)\. Merge levels, drop the term, or exclude the site\."
)


@pytest.fixture(scope="module")
def cohort():
    pooled = pd.concat(
        pd.read_csv(path, names=COLUMNS.split(), na_values="?").assign(file=path.name)
        for path in HEART.glob("*.data")
    )
    pooled = pooled.assign(disease=1 * (pooled["num"] > 0)).query("age >= 30 and trestbps > 0")
    return pooled.dropna(subset=["thalach", "exang", "oldpeak"]).reset_index()


def test_the_example_gives_the_pooled_answers(cohort, tmp_path):
    output = run_python(ROOT / "examples/heart_study.py", HEART, "--out", tmp_path)
    assert "849 of 920 patients" in output
    assert re.search(r"Deviance +719\.3069", output)
    assert re.search(REFUSAL, output)
    measured = cohort["chol"][cohort["chol"] > 0]
    assert f"{measured.mean():.1f} ({measured.std():.1f})" in output

    expected = smf.logit(FORMULA, cohort).fit(disp=False, tol=1e-12)
    ratios = pd.read_csv(tmp_path / "odds_ratios.csv", index_col=0)
    np.testing.assert_allclose(ratios["odds ratio"], np.exp(expected.params[1:]), rtol=1e-8)
    np.testing.assert_allclose(
        ratios[["2.5%", "97.5%"]], np.exp(expected.conf_int()[1:]), rtol=1e-7
    )
    assert json.loads((tmp_path / "manifest.json").read_text())["total_rows"] == len(cohort)

    model = onnxruntime.InferenceSession(tmp_path / "heart.onnx")
    inputs = {each.name: cohort[each.name].to_numpy(float) for each in model.get_inputs()}
    np.testing.assert_allclose(model.run(None, inputs)[0], expected.predict(), rtol=1e-8)

    held_out = cohort["file"].str.contains("cleveland")
    risks = smf.logit(FORMULA, cohort[~held_out]).fit(disp=False).predict(cohort[held_out])
    low, high = map(float, re.search(r"within \[(.*), (.*)\]", output).groups())
    assert low < roc_auc_score(cohort["disease"][held_out], risks) < high < low + 0.1


def test_the_tutorial_prints_what_it_shows(tmp_path):
    text = (ROOT / "docs/tutorial.md").read_text()
    (tmp_path / "heart").symlink_to(HEART)
    (tmp_path / "study.py").write_text(
        "\n".join(re.findall(r"```python\n(.*?)```", text, re.DOTALL))
    )
    output = run_python("study.py", cwd=tmp_path)
    *tables, refusal = re.findall(r"```text\n(.*?)```", text, re.DOTALL)
    assert len(tables) == 2
    for table in tables:
        assert " ".join(table.split()) in " ".join(output.split())
    assert re.search(REFUSAL, refusal)
    assert re.search(REFUSAL, output)
    assert "849 719.3069" in output
