"""Plays the coordinator, and sends hand-made stages down a real worker's link."""

import contextlib
import hashlib
import itertools
import queue

import grpc
import numpy as np
from onnx import TensorProto, helper

import link_pb2 as link
from insitu._instructions import describe
from insitu._tensors import pack
from insitu.v1 import program_pb2
from support import identity_of, parse_model, raw_channel

PARTIAL, SHARDED = link.PLACEMENT_PARTIAL, link.PLACEMENT_SHARDED
PERMISSION_DENIED = grpc.StatusCode.PERMISSION_DENIED.value[0]


class HandMadeStage:
    """Each method adds to the stage, and returns the id of the new value."""

    def __init__(self, dataset="visits"):
        self.dataset = dataset
        self.message = link.LinkMessage()
        self.stage = self.message.run_stage.stage
        self._ids = itertools.count(1)

    def constant(self, value):
        tensor = pack(value)
        tensor.write(self.message.values.add().tensor, inline=True)
        declared = helper.make_tensor_type_proto(tensor.data_type, tensor.dims)
        return self.stage.inputs.add(id=next(self._ids), type=declared).id

    def op(self, name, *inputs, **attributes):
        instruction = self.stage.instructions.add(
            inputs=inputs, outputs=[next(self._ids)], type=program_pb2.FEDERATED
        )
        instruction.MergeFrom(describe(name, attributes))
        return instruction.outputs[0]

    def matrix(self, columns=("age", "id")):
        return self.op("read", dataset=self.dataset, form="matrix", columns=list(columns))

    def vector(self, column="age"):
        return self.op("read", dataset=self.dataset, form="vector", columns=[column])

    def is_one_row(self):
        return self.op("equal", self.vector("id"), self.constant(1005.0))

    def sum(self, value, axis=0):
        return self.op("sum", value, axis=[axis])

    def model(self, text, value, attached=None):
        """Comes last, since its file follows the constants."""
        file = parse_model(text).SerializeToString()
        self.stage.models.append(hashlib.sha256(file).hexdigest())
        self.message.run_stage.attached_models += 1
        sent = pack(np.frombuffer(attached or file, np.uint8))
        sent.write(self.message.values.add().tensor, inline=True)
        return self.op("model", value, model=self.stage.models[-1])

    def claim_type(self, value, shape):
        claimed = helper.make_tensor_type_proto(TensorProto.DOUBLE, shape)
        self.stage.instructions[-1].output_types.append(claimed)
        return value


class FakeCoordinator:
    def __init__(self, channel):
        self._outbox = queue.SimpleQueue()
        self._jobs = itertools.count(1)
        open_link = channel.stream_stream(
            "/insitu.v1.Link/Open", link.LinkMessage.SerializeToString, link.LinkMessage.FromString
        )
        self._inbox = open_link(iter(self._outbox.get, None), timeout=120)
        try:
            self.registration = next(self._inbox).registration
        except BaseException:
            self.close()
            raise

    def close(self):
        self._outbox.put(None)
        self._inbox.cancel()

    def message(self, build, placement=PARTIAL, dataset="visits", **fields):
        """The stage whose output is build(stage), with these fields of RunStage."""
        made = HandMadeStage(dataset)
        made.stage.outputs.add(id=build(made), placement=placement)
        request = made.message.run_stage
        request.protocol_version, request.deadline_ms = self.registration.protocol_version, 60_000
        request.key.CopyFrom(link.StageKey(session="fake", job=next(self._jobs), step=1))
        request.dataset_versions.update({d.name: d.version for d in self.registration.datasets})
        request.MergeFrom(link.RunStage(**fields))
        return made.message

    def send(self, message):
        """Sends a LinkMessage with a RunStage, and returns the one with its StageResult."""
        self._outbox.put(message)
        reply = next(each for each in self._inbox if each.HasField("stage_result"))
        assert reply.stage_result.key == message.run_stage.key
        return reply

    def run(self, build, placement=PARTIAL, tamper=None, **fields):
        """Sends `message(build, ...)`, once tamper(message) has changed it."""
        message = self.message(build, placement, **fields)
        if tamper:
            tamper(message)
        return self.send(message)


@contextlib.contextmanager
def fake_coordinator(cluster, site):
    """With a certificate of the role `coordinator`, at a worker that listens."""
    identity = identity_of(cluster, "impostor", "coordinator")
    with (
        raw_channel(cluster.workers[site].address, identity) as channel,
        contextlib.closing(FakeCoordinator(channel)) as fake,
    ):
        yield fake


def assert_nothing_left(reply):
    assert reply.stage_result.error.code != 0
    assert (list(reply.values), list(reply.stage_result.outputs)) == ([], [])


def assert_refused(reply, rule):
    error = reply.stage_result.error
    assert (error.code, error.rule) == (PERMISSION_DENIED, rule), error.message
    assert_nothing_left(reply)
