"""The debugger through plain gRPC, and through `insitu debug`."""

import json
import os
import pty
import subprocess

import grpc
import numpy as np
import pytest
from google.protobuf import text_format

import insitu
from cli_support import cli, cli_json, to
from consortium import Consortium
from debug_support import LENGTHS, POOLED, study, waiting, write_doses
from insitu.v1 import coordinator_pb2 as pb
from insitu.v1.debugger_pb2 import DebugRequest, DebugResponse
from insitu.v1.program_pb2 import Program
from support import PUBLIC, raw_channel

# It has no source lines.
PROGRAM = """
instructions { op { name: "table" %s } outputs: 1 }
instructions { op { name: "table.column" %s } inputs: 1 outputs: 2 }
instructions { op { name: "log" } inputs: 2 outputs: 3 }
instructions { op { name: "sum" } inputs: 3 outputs: 4 }
instructions { op { name: "breakpoint" %s %s } type: BREAKPOINT inputs: 4 }
outputs: 4
""" % tuple(  # noqa: UP031
    f'argDescriptor {{ name: "{name}" argType: STRING stringValue: "{text}" }}'
    for name, text in (
        ("dataset", "doses"),
        ("name", "dose"),
        ("at", "instruction 2"),
        ("when", "nan"),
    )
)


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    sites = write_doses(tmp_path_factory.mktemp("doses"))
    sites["east"]["open"] = {"path": sites["east"]["doses"], "policy": PUBLIC}
    with insitu.local_cluster(sites) as started:
        yield started


def call(channel, method, request, response):
    send = channel.unary_unary(f"/insitu.v1.Coordinator/{method}")
    return response.FromString(send(request.SerializeToString(), timeout=60))


def submit(channel, program=None, **fields):
    program = program or text_format.Parse(PROGRAM, Program())
    request = pb.SubmitRequest(session="raw", program=program, wait_ms=60_000, **fields)
    return call(channel, "Submit", request, pb.SubmitResponse).status


def test_grpc_finds_the_fault_and_no_reply_holds_a_cell(cluster):
    with raw_channel(cluster.address, cluster.identity("raw")) as channel:
        pause = submit(channel).pause
        assert (pause.line, pause.value) == ("instruction 2", 3)
        replies = []

        def ask(**command):
            request = DebugRequest(job=pause.job, **command)
            replies.append(call(channel, "Debug", request, DebugResponse))
            return replies[-1]

        [logged] = ask(list_values={}).values
        assert (logged.op, logged.placement) == ("log", "sites")
        seen = ask(inspect={"value": logged.inputs[0]}).inspection.statistics
        negatives = {each.site: each.number for each in seen if each.name == "negative"}
        assert negatives == {"": 5, "east": 0, "north": 0, "south": 5}
        for value, column in ((1, ""), (1, "dose"), (2, ""), (3, "")):
            for rows_only in (False, True):
                wanted = {"value": value, "column": column, "rows": 1, "rows_only": rows_only}
                inspection = ask(inspect=wanted).inspection
                assert not inspection.HasField("rows")
                assert inspection.rows_error.rule == "shape"
                assert inspection.rows_error.sites == list(LENGTHS)
        sent = b"".join(reply.SerializeToString() for reply in replies)
        cells = np.concatenate([POOLED["age"], POOLED["dose"], np.log(abs(POOLED["dose"]))])
        assert not [cell for cell in cells if cell.tobytes() in sent]

        with raw_channel(cluster.address, cluster.identity("other")) as other:
            for command in ({}, {"inspect": {"value": 2}}, {"resume": "RESUME_ABORT"}):
                with pytest.raises(grpc.RpcError) as caught:
                    call(other, "Debug", DebugRequest(job=pause.job, **command), DebugResponse)
                assert caught.value.code() == grpc.StatusCode.NOT_FOUND
        for resume in (0, 99):
            with pytest.raises(grpc.RpcError, match="must say how"):
                ask(resume=resume)
        assert "no instruction so far" in ask(inspect={"value": 2**64 - 1}).error.message
        assert "computes nothing" in ask(add_breakpoint={}).error.message
        assert ask(resume="RESUME_STEP").pause.line == "instruction 3"
        assert ask(resume="RESUME_CONTINUE") == DebugResponse()


@pytest.mark.parametrize(
    ("spoil", "words"),
    [
        (lambda mark: mark.ClearField("inputs"), "takes a value"),
        (lambda mark: mark.inputs.extend([3, 3]), "takes a value"),
        (lambda mark: mark.outputs.extend([8, 9]), "at most one output"),
        (lambda mark: mark.inputs.append(3), "beside a condition"),
        (lambda mark: mark.inputs.append(77), "77"),
        (lambda mark: mark.op.argDescriptor.add(name="level"), "takes only"),
        (lambda mark: setattr(mark.op.argDescriptor[1], "stringValue", "odd"), "nonfinite"),
    ],
)
def test_a_malformed_breakpoint_is_an_error(cluster, spoil, words):
    program = text_format.Parse(PROGRAM, Program())
    spoil(program.instructions[-1])
    with raw_channel(cluster.address, cluster.identity("raw")) as channel:
        assert words in submit(channel, program).error.message


def test_the_coordinators_limit_is_the_most(tmp_path):
    with Consortium(tmp_path) as consortium:
        consortium.start_coordinator({}, pause_seconds=1)
        negated = -consortium.session.parameter("w", np.ones(3))
        with pytest.raises(insitu.UnavailableError, match="after 1 s"):
            negated.breakpoint().compute()
        assert insitu.debug(negated, pause_seconds=500).pause.limit_seconds == 1


def script(cluster, job, commands, *flags, code=0):
    command = ["insitu", "debug", job, *to(cluster), *flags]
    result = subprocess.run(command, input=commands, capture_output=True, check=False)
    assert result.returncode == code, result.stderr
    text = (result.stdout + result.stderr).decode()
    assert text.replace("\n", "").isprintable()
    return text


def test_a_script_finds_the_fault_and_reads_no_row(cluster):
    lines = study(cluster.connect()).lines

    def compute(session):
        return study(session).mean.breakpoint(at=lines.table).compute()

    with waiting(cluster, compute) as (pause, future):
        assert pause.job in cli("debug", *to(cluster))
        assert cli_json("debug", *to(cluster, analyst="other")) == {"jobs": []}
        assert "no such job" in cli("debug", pause.job, *to(cluster, analyst="other"), code=1)

        commands = f"break {lines.scaled} nan\nbreak {lines.logged} nan\n# Go.\n\ncontinue\n"
        text = script(cluster, pause.job, f"{commands}values\ninspect".encode())
        assert f"{lines.logged}: %7 has a NaN" in text
        assert "%7 = log(%6)" in text
        table = {row[0]: row[1:] for row in map(str.split, text.splitlines())}
        assert table["count"][:3] == ["nan", "inf", "negative"]
        assert [table[site][1] for site in ("(total)", *LENGTHS)] == ["5", "0", "0", "5"]
        text = script(cluster, pause.job, b"inspect 1 dose", "--json")
        decoder = json.JSONDecoder()
        reply = json.loads(text[decoder.raw_decode(text)[1] :])
        found = reply["inspection"]["statistics"]
        assert {"name": "negative", "site": "south", "number": 5} in found

        # A script stops at its first error.
        assert "south refused" in script(cluster, pause.job, b"rows %6\nabort", code=3)
        for wrong in (b"go\x1b[2J", b"\xff", b"inspect x", b"inspect 99", b"step 2", b"break"):
            script(cluster, pause.job, wrong + b"\nabort", code=1)
        assert "has finished" in script(
            cluster, pause.job, "step\r\nwhere\r\nfinish\r\n".encode("utf-8-sig")
        )
        assert np.isnan(future.result())


def test_on_a_terminal_an_error_ends_nothing(cluster):
    with waiting(cluster, lambda s: s.table("open").breakpoint().count()) as (pause, future):
        keyboard, terminal = pty.openpty()
        os.write(keyboard, b"oops\nhelp\nrows 1 dose\nabort\n")
        command = ["insitu", "debug", pause.job, *to(cluster)]
        done = subprocess.run(command, stdin=terminal, capture_output=True, text=True, check=True)
        os.close(keyboard)
        os.close(terminal)
        assert "(insitu) `oops` is no command" in done.stderr
        for words in ("break FILE:LINE", str(POOLED["dose"][0])[:5], "The job is cancelled."):
            assert words in done.stdout
        with pytest.raises(insitu.Error, match="cancel"):
            future.result()
