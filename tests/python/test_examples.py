"""The demo and the manual's examples run as they are."""

import re

import manual_support
from support import ROOT, run_python


def test_the_demo_equals_statsmodels_and_is_refused_the_rows():
    output = run_python(ROOT / "examples/poisson_regression.py")
    for words in ("FEDERATED", "statsmodels", "round trips", "6,730 rows", "PolicyError"):
        assert words in output
    coefficients = re.findall(r"^\w+ +(-?\d\.\d{12}) +(-?\d\.\d{12})$", output, re.MULTILINE)
    assert len(coefficients) == 10
    assert all(abs(float(ours) - float(pooled)) <= 1e-8 for ours, pooled in coefficients)


def test_the_scoring_example_equals_scikit_learn_and_is_refused_the_scores():
    output = run_python(ROOT / "examples/score_model.py")
    for words in ("1 round trip", "scored 5,048 rows", "PolicyError"):
        assert words in output
    metrics = re.findall(r"^[\w ]+ (0\.\d{6}) +(0\.\d{6})$", output, re.MULTILINE)
    assert len(metrics) == 4
    assert all(abs(float(ours) - float(pooled)) <= 1e-5 for ours, pooled in metrics)


def test_the_example_of_the_inference_manual(tmp_path):
    text = (ROOT / "docs/inference.md").read_text()
    [script] = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert "[0.5 0.5]" in run_python("-c", script, cwd=tmp_path)


def test_the_examples_of_the_manual(tmp_path):
    blocks = manual_support.blocks("docs/python.md", "python")
    assert len(blocks) >= 5
    (tmp_path / "study.py").write_text("\n".join(blocks))
    assert "shape ['north', 'south']" in run_python("study.py", cwd=tmp_path)


def test_the_examples_of_the_pools_manual(tmp_path):
    blocks = manual_support.blocks("docs/pool.md", "python")
    assert "on the pool" in run_python("-c", "\n".join(blocks), cwd=tmp_path)
