"""Decides which constants ride in a program, and uploads the rest once each."""

import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterator

from insitu._graph import Constant
from insitu._rpc import Channel
from insitu._tensors import CHUNK_BYTES
from insitu.v1.coordinator_pb2 import UploadRequest, UploadResponse
from insitu.v1.program_pb2 import Program

# Referring to an upload takes about as many bytes as this, so it would save none.
_ALWAYS_INLINE_BYTES = 16


class Uploads:
    """The values that the coordinator holds for one session. Thread-safe."""

    def __init__(self, channel: Channel, session: str) -> None:
        self._channel = channel
        self._session = session
        self._lock = threading.Lock()
        self._new_ids = itertools.count(1)
        self._ids: weakref.WeakKeyDictionary[Constant, int] = weakref.WeakKeyDictionary()
        # The garbage collector appends to this from any thread, so it needs no lock.
        self._dropped: deque[int] = deque()

    def write_constants(
        self, constants: dict[Constant, int], program: Program, seconds: Callable[[], float]
    ) -> None:
        """Blocks for uploads. `seconds` gives the deadline of each."""
        budget = CHUNK_BYTES
        for constant in sorted(constants, key=lambda each: len(each.tensor.data)):
            message = program.constants.add(id=constants[constant], weak=constant.weak)
            size = len(constant.tensor.data)
            if size <= max(budget, _ALWAYS_INLINE_BYTES):
                budget -= size
                constant.tensor.write(message.value.tensor, inline=True)
            else:
                message.uploaded = self._upload(constant, seconds())

    def take_frees(self) -> list[int]:
        """The ids of the uploads that no lazy value refers to any more, each once."""
        with self._lock:
            return [self._dropped.popleft() for _ in range(len(self._dropped))]

    def forget(self) -> None:
        """Call when the coordinator has lost an upload: each is sent again when next needed."""
        with self._lock:
            self._ids.clear()

    def _upload(self, constant: Constant, seconds: float) -> int:
        with self._lock:
            if constant not in self._ids:
                upload_id = next(self._new_ids)
                weakref.finalize(constant, self._dropped.append, upload_id)
                first = UploadRequest(session=self._session, id=upload_id)
                constant.tensor.write(first.value.tensor, inline=False)
                requests = _with_chunks(first, constant.tensor.chunks())
                list(self._channel.stream("Upload", requests, UploadResponse, seconds))
                self._ids[constant] = upload_id
            return self._ids[constant]


def _with_chunks(first: UploadRequest, chunks: Iterator[bytes]) -> Iterator[UploadRequest]:
    yield first
    for chunk in chunks:
        yield UploadRequest(chunk=chunk)
