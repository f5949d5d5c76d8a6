"""ONNX's own node cases over gRPC. Local onnxruntime, of the linked version, sets the bar."""

import contextlib
import re

import onnx
import pytest
from onnx import helper
from onnxruntime.capi._pybind_state import get_all_opkernel_def

import insitu
from onnx_cases import EXTRA_CALLS, ML, node_cases, one_node_model
from onnx_oracle import IsolatedOracle, difference, run_locally
from support import is_running

DOMAINS = {"": "ai.onnx", ML: ML}
# Two builds of ONNX Runtime differ by this much where the true value is zero, as in a DFT.
NOISE = 1e-3


@pytest.fixture(scope="module")
def client():
    with insitu.local_cluster({"north": {}}, threads=1) as cluster:
        north = cluster.workers["north"]
        with north.connect() as connection:
            yield connection
        assert is_running(north.pid)


@pytest.fixture(scope="module")
def cases():
    return node_cases()


@pytest.fixture(scope="module")
def local(cases):
    """By case, what local onnxruntime gives; None if it fails."""
    with contextlib.closing(IsolatedOracle()) as oracle:
        return {case.name: oracle.run(case.model, case.feeds) for case in cases}


def run_as_model(client, case):
    client.load_model("case", case.model)
    return client.run_model("case", case.feeds, timeout=120)


def run_as_op(client, case, *, at_default_opset=False):
    node, graph = case.node, case.model.graph
    types = {each.name: each.type for each in graph.input}
    values = {each.name: onnx.numpy_helper.to_array(each) for each in graph.initializer}
    for name, value in case.feeds.items():
        # Only these values cannot show their type.
        is_unclear = types[name].HasField("optional_type") or (
            isinstance(value, list) and not value
        )
        values[name] = insitu.Typed(value, types[name]) if is_unclear else value
    [opset] = [each.version for each in case.model.opset_import if each.domain == node.domain]
    results = client.execute(
        node.op_type,
        *(values[name] if name else None for name in node.input),
        domain=DOMAINS.get(node.domain, node.domain),
        opset=None if at_default_opset else opset,
        outputs=len(node.output),
        timeout=120,
        **{each.name: helper.get_attribute_value(each) for each in node.attribute},
    )
    by_name = dict(zip(node.output, results, strict=True))
    return [by_name[each.name] for each in graph.output]


def is_right(case, results):
    return difference(results, case.expected, case.rtol, case.atol) is None


def is_as_local(case, results, local):
    return difference(results, local[case.name], case.rtol, NOISE) is None


def check_cases(chosen, local, run):
    """The cases that pass. Fails if any other does worse than local onnxruntime."""
    passed, failures = [], []
    for case in chosen:
        must_pass = is_right(case, local[case.name])
        try:
            results = run(case)
        except insitu.UnavailableError as error:
            failures.append(f"{case.name}: {error}")
        except insitu.Error as error:
            if must_pass or not re.search(r"\.py:\d+: \S.{15}", str(error)):
                failures.append(f"{case.name}: {error}")
        else:
            if is_right(case, results):
                passed.append(case)
            elif must_pass or not is_as_local(case, results, local):
                problem = difference(results, case.expected, case.rtol, case.atol)
                failures.append(f"{case.name}: {problem}")
    print(f"{len(passed)} of {len(chosen)} cases pass")
    if failures:
        lines = [" ".join(failure.split())[:300] for failure in failures[:100]]
        pytest.fail("\n".join([f"{len(failures)} cases fall short", *lines]), pytrace=False)
    return passed


def test_the_oracle_is_at_its_best(cases, local):
    assert len(cases) == 1765
    assert sum(is_right(case, local[case.name]) for case in cases) >= 1550


def test_every_case_that_onnxruntime_passes_also_passes_as_a_model(client, cases, local):
    passed = check_cases(cases, local, lambda case: run_as_model(client, case))
    assert len(passed) >= 1550
    assert sum(case.has_kind("sequence_type") for case in passed) >= 23
    assert sum(case.has_kind("optional_type") for case in passed) >= 8


def test_single_node_cases_also_pass_as_one_op(client, cases, local):
    chosen = [case for case in cases if case.node]
    assert len(check_cases(chosen, local, lambda case: run_as_op(client, case))) >= 1215


def listed_ops(client):
    return [
        (domain, op.name) for domain in DOMAINS.values() for op in client.list_ops(domain).opList
    ]


def test_every_listed_op_runs_at_its_default_opset(client, cases, local):
    def passes(case):
        with contextlib.suppress(insitu.Error):
            results = run_as_op(client, case, at_default_opset=True)
            return is_right(case, results) or is_as_local(case, results, local)
        return False

    listed = listed_ops(client)
    assert len(listed) >= 210
    unproved = [
        op
        for _, op in listed
        if op not in EXTRA_CALLS
        and not any(passes(case) for case in cases if case.node and case.node.op_type == op)
    ]
    assert unproved == []


@pytest.mark.parametrize("op", EXTRA_CALLS)
def test_an_op_without_a_case_equals_onnxruntime(client, op):
    inputs, attributes = EXTRA_CALLS[op]
    signature = client.describe_op(op)
    expected = run_locally(
        *one_node_model(
            op, signature.domain, signature.since_opset, inputs, attributes, len(signature.outputs)
        )
    )
    assert difference(client.execute(op, *inputs, **attributes), expected, 1e-5, 1e-6) is None


def test_no_op_with_a_cpu_kernel_is_missing_from_the_list(client):
    with_kernel = {
        (DOMAINS[kernel.domain], kernel.op_name)
        for kernel in get_all_opkernel_def()
        if kernel.provider == "CPUExecutionProvider"
        and kernel.domain in DOMAINS
        # ONNX Runtime keeps a few ops of its own in ONNX's domain.
        and onnx.defs.has(kernel.op_name, kernel.domain)
    }
    assert len(with_kernel) >= 190
    assert with_kernel - set(listed_ops(client)) == set()
