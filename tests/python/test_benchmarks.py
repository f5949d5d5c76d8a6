"""Each benchmark runs on little data, and reports on its targets. No time is judged here."""

import json
import re
import shutil
import subprocess

import pytest

from gpu_support import why_no_cuda
from support import ROOT, run_python

SMALL = ["--rows=4000", "--columns=20", "--repeats=1"]


def require_built(program):
    if not shutil.which(program):
        pytest.skip(f"needs {program}, which scripts/test and scripts/bench build")


def verdicts_of(name, *options):
    output = run_python(ROOT / f"benchmarks/{name}.py", *options)
    return dict(re.findall(r"^  (.*?) +target: .* (holds|MISSED)$", output, re.MULTILINE))


def test_the_gradient_beside_an_isolated_numpy_and_the_summary(tmp_path, monkeypatch):
    if subprocess.run(["unshare", "-rn", "true"], check=False).returncode != 0:
        pytest.skip("needs user namespaces")
    figures, chart = tmp_path / "figures.jsonl", tmp_path / "chart.png"
    monkeypatch.setenv("INSITU_FIGURES", str(figures))
    verdicts = verdicts_of("gradient", *SMALL)
    assert len(verdicts) == 6
    assert verdicts["gradient step: 1 round trip"] == "holds"
    summary = run_python(ROOT / "benchmarks/_summary.py", figures, chart)
    assert f"{list(verdicts.values()).count('holds')} of 6 targets hold" in summary
    assert chart.read_bytes().startswith(b"\x89PNG")


@pytest.mark.parametrize(
    ("name", "options", "targets"),
    [
        ("fits", [*SMALL, "--alone"], 4),
        ("scaling", [*SMALL, "--steps=2"], 2),
        ("startup", ["--megabytes=1", "--repeats=1", "--alone"], 0),
        ("idle", ["--repeats=1"], 2),
    ],
)
def test_a_benchmark_checks_its_results_and_reports(name, options, targets):
    assert len(verdicts_of(name, *options)) == targets


def test_a_masked_step_takes_one_round_trip():
    verdicts = verdicts_of("overhead", *SMALL, "--steps=2", "--alone")
    assert verdicts == {"small step, masked: 1 round trip": "holds"}


def test_the_transfer_goes_both_ways_beside_a_bare_stream():
    require_built("insitu-bare-stream")
    assert len(verdicts_of("transfer", "--mebibytes=64", "--repeats=1")) == 2


def test_each_microbenchmark_runs():
    require_built("insitu-microbenchmarks")
    flags = ["--benchmark_dry_run", "--benchmark_format=json", "--benchmark_filter=-rows:25"]
    cases = json.loads(run_python(ROOT / "benchmarks/micro.py", *flags))["benchmarks"]
    assert {case["name"].split("/")[0] for case in cases} == {"Pass", "Planning", "KeyOfCachedPlan"}
    assert [case for case in cases if case.get("error_occurred")] == []


def test_the_model_benchmark_reports_a_ratio():
    arguments = ["--rows=500", "--columns=4", "--repeats=1", "--models", "forest", "logistic"]
    output = run_python(ROOT / "benchmarks/model.py", *arguments)
    assert len(re.findall(r"\d x ONNX Runtime's throughput .*(holds|MISSED)", output)) == 2


def test_the_benchmarks_of_procedures_count_one_round_trip_an_iteration():
    output = run_python(ROOT / "benchmarks/glm.py", *SMALL)
    assert len(re.findall(r"x as fast as scikit-learn.*(holds|MISSED)", output)) == 2
    assert re.search(r"round trips for \d+ iterations .*holds", output)
    output = run_python(ROOT / "benchmarks/kmeans.py", *SMALL, "--iterations=5")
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


def test_the_pool_benchmarks_that_need_no_dask():
    benchmark = ROOT / "benchmarks/pool.py"
    assert (
        len(re.findall(r"peak \d+ MB .*(holds|MISSED)", run_python(benchmark, "--memory=1"))) == 2
    )
    assert "through the pool" in run_python(benchmark, "--round-trip=8")
