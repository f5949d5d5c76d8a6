"""Errors and plans carry whole stacks, from the Python SDK and in both of TensorFlow's forms."""

import sys
import traceback

import numpy as np
import pytest
from google.protobuf import text_format

import insitu
from audit_support import segments_of
from cli_support import cli, to
from insitu import stats
from insitu.v1 import coordinator_pb2 as pb
from insitu.v1.program_pb2 import Program
from support import identity_of, lift, raw_channel


def frames_here():
    """The caller's stack as the standard library sees it, innermost first."""
    summary = traceback.extract_stack(sys._getframe(1))
    return [(at.filename, at.lineno, at.name, at.line) for at in reversed(summary)]


def inner(function, value):
    return function(value), frames_here()


def outer(function, value):
    return inner(function, value)


def error_of(run):
    with pytest.raises(insitu.Error) as caught:
        run()
    return caught.value


def without_columns(stack):
    return [(at.file, at.line, at.function, at.code) for at in stack]


@pytest.mark.parametrize(("function", "column"), [(np.sort, "age"), (np.sum, "rare")])
def test_an_error_has_every_frame_of_the_op_at_fault(guarded, function, column):
    value, expected = outer(function, guarded.table("visits")[column])
    error = error_of(value.compute)
    assert without_columns(error.stack) == expected
    assert error.stack[0].column == (12 if sys.version_info >= (3, 11) else 0)
    assert f"test_stacks.py:{expected[0][1]}: " in str(error).splitlines()[0]
    assert "inner" not in str(error)
    printed = "".join(traceback.format_exception(error))
    assert printed.index("in outer") < printed.index("in inner\n    return function(value)")
    assert "pluggy" not in printed


def test_one_line_has_a_stack_for_each_caller(guarded):
    age = guarded.table("visits")["age"]
    for call in (outer, inner, outer):
        value, expected = call(np.sort, age)
        assert without_columns(error_of(value.compute).stack) == expected


def test_errors_on_the_pool_and_of_procedures():
    with insitu.local_cluster({}, pool=1, pool_threshold_kb=1) as cluster:
        session = cluster.connect()
        rows = session.scatter(np.arange(1000))
        value, expected = outer(lambda x: np.take(lift(session, np.ones(3)), x), rows)
        for error in map(error_of, (value.sum().compute, value.persist)):
            assert "pool-0" in str(error)
            assert without_columns(error.stack)[1:] == expected
        with pytest.raises(insitu.Error) as caught:
            outer(lambda x: stats.kmeans(x, 500), session.scatter(np.ones((9, 2))))
        assert [at.function for at in caught.value.stack[:3]] == ["<lambda>", "inner", "outer"]


def test_a_plan_lists_them(guarded):
    value, expected = outer(np.mean, guarded.table("visits")["age"])
    plain, text = value.explain(), value.explain(stacks=True)
    assert text.startswith(plain)
    assert "outer" not in plain
    for file, line, function, code in expected:
        assert f"{file}:{line}" in text
        assert f" in {function}\n      {code}" in text or not code


def test_a_site_learns_one_file_name_and_line(guarded, default_cluster):
    value, expected = outer(np.mean, guarded.table("visits")["age"])
    value.compute()
    log = "".join(each.read_text() for each in segments_of(default_cluster.workers["east"]))
    assert f'"test_stacks.py:{expected[0][1]}"' in log
    assert not any(word in log for word in ("frames_here", "/test_stacks.py", "pluggy"))


def test_very_many_deep_stacks_still_fit_in_a_request(guarded, calls):
    def branch(x, depth):
        if depth == 0:
            return x + 1
        left = branch(x, depth - 1)
        return branch(left, depth - 1)

    ids = guarded.table("visits")["id"]
    assert (branch(ids, 12) - ids).mean().compute() == 2**12
    assert calls[0][1].program.debug_info.ByteSize() < 700_000


BAD_SUM = """instructions { op { name: "sum" } inputs: 7 outputs: 1 location: "Sum" } outputs: 1"""
FILES = 'files: ["main.py", "model.py"]'
FRAMES = [
    'file_index: 1 line: 14 col: 9 func: "loss" code: "return x.sum()"',
    'line: 3 col: 1 func: "<module>" code: "loss(x)"',
]
OLD = f"""traces {{ key: "Sum" value {{
    file_line_cols {{ {FRAMES[0]} }} file_line_cols {{ {FRAMES[1]} }} }} }}"""
NEW = f"""name_to_trace_id {{ key: "Sum@" value: 77 }}
    traces_by_id {{ key: 77 value {{ frame_id: [18446744073709551615, 5] }} }}
    frames_by_id {{ key: 18446744073709551615 value {{ {FRAMES[0]} }} }}
    frames_by_id {{ key: 5 value {{ {FRAMES[1]} }} }}"""


def errors_of(cluster, debug_info):
    """From Explain and from Submit."""
    program = text_format.Parse(f"{BAD_SUM} debug_info {{ {FILES} {debug_info} }}", Program())
    with raw_channel(cluster.address, identity_of(cluster)) as channel:

        def ask(method, request):
            call = channel.unary_unary(f"/insitu.v1.Coordinator/{method}")
            return call(request.SerializeToString(), timeout=60)

        plan = ask("Explain", pb.ExplainRequest(session="s", program=program))
        job = ask("Submit", pb.SubmitRequest(session="s", program=program, wait_ms=60_000))
    return pb.ExplainResponse.FromString(plan).error, pb.SubmitResponse.FromString(job).status.error


@pytest.mark.parametrize("form", [OLD, NEW], ids=["old", "new"])
def test_both_of_tensorflows_forms(default_cluster, form, tmp_path):
    for error in errors_of(default_cluster, form):
        assert error.message.startswith("model.py:14: sum: ")
        assert [(at.file, at.line, at.column, at.function, at.code) for at in error.stack] == [
            ("model.py", 14, 9, "loss", "return x.sum()"),
            ("main.py", 3, 1, "<module>", "loss(x)"),
        ]
    file = tmp_path / "program.txt"
    file.write_text(f"{BAD_SUM} debug_info {{ {FILES} {form} }}")
    stack = ["model.py:14:9 in loss", "return x.sum()", "main.py:3:1 in <module>", "loss(x)"]
    errors = cli("run", file, *to(default_cluster), code=1)
    assert [line.strip() for line in errors.splitlines()[2:]] == stack
    plan = cli("explain", file, *to(default_cluster), "--dataset", "7=visits:age", "--stacks")
    assert [line.strip() for line in plan.splitlines()[-4:]] == stack


@pytest.mark.parametrize(
    ("form", "good", "bad", "words"),
    [
        (OLD, "file_index: 1", "file_index: 2", "file_index 2, but 2 file(s)"),
        (OLD, "line: 3", "file_index: -1", "file_index -1"),
        (NEW, "line: 3", "file_index: 2147483647", "file_index 2147483647"),
        (NEW, ", 5]", ", 6]", "frame_id 6"),
        (NEW, "value: 77", "value: 78", "trace id 78"),
    ],
    ids=range(5),
)
def test_an_index_out_of_range_is_an_error(default_cluster, tmp_path, form, good, bad, words):
    for error in errors_of(default_cluster, form.replace(good, bad)):
        assert error.code == 3  # INVALID_ARGUMENT
        assert words in error.message
    # The command line adds files of its own for a binding.
    file = tmp_path / "program.txt"
    file.write_text(f"{BAD_SUM} debug_info {{ {FILES} {form.replace(good, bad)} }}")
    assert words in cli("run", file, *to(default_cluster), "--dataset", "7=visits:age", code=1)


def test_a_huge_stack_is_cut_short(default_cluster):
    form = NEW.replace(", 5]", ", 5" * 1000 + "]").replace("loss(x)", "x" + "é" * 5000)
    for error in errors_of(default_cluster, form):
        assert len(error.stack) == 128
        assert error.stack[-1].code == "x" + "é" * 511 + "..."
