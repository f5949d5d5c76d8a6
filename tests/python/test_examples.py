"""The demo, the benchmark and the manual's examples run as they are."""

import re

from gpu_support import why_no_cuda
from support import ROOT, run_python


def test_the_demo_equals_statsmodels_and_is_refused_the_rows():
    output = run_python(ROOT / "examples/poisson_regression.py")
    for words in ("FEDERATED", "statsmodels", "round trips", "6,730 rows", "PolicyError"):
        assert words in output
    coefficients = re.findall(r"^\w+ +(-?\d\.\d{12}) +(-?\d\.\d{12})$", output, re.MULTILINE)
    assert len(coefficients) == 10
    assert all(abs(float(ours) - float(pooled)) <= 1e-8 for ours, pooled in coefficients)


def test_the_gradient_benchmark_reports_on_each_target():
    output = run_python(ROOT / "benchmarks/gradient.py", "--rows=4000", "--repeats=1")
    assert re.search(r"1 round trip .*holds", output)
    assert len(re.findall(r"target: .*(holds|MISSED)", output)) == 6
    assert re.search(r"secure: round trips \d at first, then 1 .*holds", output)


def test_the_scoring_example_equals_scikit_learn_and_is_refused_the_scores():
    output = run_python(ROOT / "examples/score_model.py")
    for words in ("1 round trip", "scored 5,048 rows", "PolicyError"):
        assert words in output
    metrics = re.findall(r"^[\w ]+ (0\.\d{6}) +(0\.\d{6})$", output, re.MULTILINE)
    assert len(metrics) == 4
    assert all(abs(float(ours) - float(pooled)) <= 1e-5 for ours, pooled in metrics)


def test_the_model_benchmark_reports_a_ratio():
    arguments = ["--rows=500", "--columns=4", "--repeats=1", "--models", "forest", "logistic"]
    output = run_python(ROOT / "benchmarks/model.py", *arguments)
    assert len(re.findall(r"\d x ONNX Runtime's throughput .*(holds|MISSED)", output)) == 2


def test_the_benchmarks_of_procedures_count_one_round_trip_an_iteration():
    small = ["--rows=4000", "--columns=20", "--repeats=1"]
    output = run_python(ROOT / "benchmarks/glm.py", *small)
    assert len(re.findall(r"x as fast as scikit-learn.*(holds|MISSED)", output)) == 2
    assert re.search(r"round trips for \d+ iterations .*holds", output)
    output = run_python(ROOT / "benchmarks/kmeans.py", *small, "--iterations=5")
    assert re.search(r"x as fast an iteration .*(holds|MISSED)", output)
    assert re.search(r"1 round trip an iteration .*holds", output)


def test_the_soak_benchmark_reports_on_each_part():
    small = ["--steps=20", "--sites=3", "--analysts=2", "--instructions=200", "--cancels=1"]
    output = run_python(ROOT / "benchmarks/soak.py", *small)
    assert len(re.findall(r"MB after 4 steps.*(holds|MISSED)", output)) == 3
    assert len(re.findall(r"3 sites.*all contribute +holds", output)) == 2
    assert re.search(r"2 analysts.*\n.*planning 200 instructions.*\n.*frees the worker", output)


def test_the_gpu_benchmark_times_each_job_or_says_why_not():
    output = run_python(ROOT / "benchmarks/gpu.py", "--rows=2000", "--repeats=1")
    assert "skipped" in output if why_no_cuda() else output.count("x as fast") == 4


def test_the_example_of_the_inference_manual(tmp_path):
    text = (ROOT / "docs/inference.md").read_text()
    [script] = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert "[0.5 0.5]" in run_python("-c", script, cwd=tmp_path)


def test_the_examples_of_the_manual(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/python.md").read_text(), re.DOTALL)
    assert len(blocks) >= 5
    (tmp_path / "study.py").write_text("\n".join(blocks))
    assert "shape ['north', 'south']" in run_python("study.py", cwd=tmp_path)


def test_the_examples_of_the_pools_manual(tmp_path):
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / "docs/pool.md").read_text(), re.DOTALL)
    assert "on the pool" in run_python("-c", "\n".join(blocks), cwd=tmp_path)


def test_the_pool_benchmarks_that_need_no_dask():
    benchmark = ROOT / "benchmarks/pool.py"
    assert (
        len(re.findall(r"peak \d+ MB .*(holds|MISSED)", run_python(benchmark, "--memory=1"))) == 2
    )
    assert "through the pool" in run_python(benchmark, "--round-trip=8")
