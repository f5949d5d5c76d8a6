"""Jobs and calls that stay open for as long as a test likes."""

import contextlib
import os
import signal

import grpc

from insitu import _graph
from insitu.v1 import coordinator_pb2 as api
from insitu.v1.program_pb2 import Program
from support import cpu_seconds, parse_model, wait_until
from worker_files import runtime_pids

ENDLESS = parse_model("""
g (double[N] x) => (double[N] y) <bool go = {1}> {
    y = Loop<body = b (int64 i, bool c, double[N] v) => (bool d, double[N] w) {
        d = Identity(c)
        w = Neg(v)
    }>("", go, x)
}""")
NEGATE = parse_model("g (double[N] x) => (double[N] y) { y = Neg(x) }")


def program_of(array):
    program = Program()
    _graph.write_program([array._output], program)
    return program


def code_of(status):
    """The code with which a job has failed, or None."""
    codes = {code.value[0]: code for code in grpc.StatusCode}
    return codes[status.error.code] if status.state == api.JOB_STATE_FAILED else None


class Jobs:
    """Submits without waiting, which the SDK never does."""

    def __init__(self, channel):
        self._channel = channel

    def submit(self, program, job, session="s", timeout_ms=600_000):
        request = api.SubmitRequest(
            session=session, job=str(job), program=program, timeout_ms=timeout_ms
        )
        return api.SubmitResponse.FromString(self._call("Submit", request)).status

    def cancel(self, job, session="s"):
        self._call("Cancel", api.CancelRequest(session=session, job=str(job)))

    def outcome(self, job, session="s"):
        watch = self._channel.unary_stream(
            "/insitu.v1.Coordinator/Watch", None, api.WatchResponse.FromString
        )
        request = api.WatchRequest(session=session, job=str(job))
        return list(watch(request.SerializeToString(), timeout=120))[-1].status

    def _call(self, method, request):
        call = self._channel.unary_unary(f"/insitu.v1.Coordinator/{method}")
        return call(request.SerializeToString(), timeout=120)


@contextlib.contextmanager
def frozen(*pids):
    for pid in pids:
        os.kill(pid, signal.SIGSTOP)
    try:
        yield
    finally:
        for pid in pids:
            with contextlib.suppress(ProcessLookupError):
                os.kill(pid, signal.SIGCONT)


def wait_for_endless_runs(daemon, count):
    """Blocks until so many of a new daemon's processes run ENDLESS, and gives their ids.

    Those that have only checked the model stay idle, and use far less CPU time.
    """

    def running():
        return {pid for pid in runtime_pids(daemon) if cpu_seconds(pid) > 1}

    wait_until(lambda: len(running()) >= count)
    return running()
