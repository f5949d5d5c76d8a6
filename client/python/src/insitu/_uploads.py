"""Decides which constants ride in a program, and uploads the rest, and models, once each."""

import functools
import hashlib
import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator
from typing import TypeAlias

from insitu._graph import Constant, ModelFile, PoolData
from insitu._model_files import send_model
from insitu._rpc import Channel
from insitu._tensors import CHUNK_BYTES
from insitu.v1.coordinator_pb2 import UploadRequest, UploadResponse
from insitu.v1.program_pb2 import Program

# A view has single bytes, and lasts only until the next chunk is asked for.
Chunk: TypeAlias = bytes | memoryview

# Referring to an upload takes about as many bytes as this, so it would save none.
_ALWAYS_INLINE_BYTES = 16
# Pool workers keep the partitions of an upload, but are sent an inline array for each job.
_MOST_INLINE_SCATTERED_BYTES = 64 << 10


class Uploads:
    """The values, pool data and models that the coordinator holds for one session. Thread-safe."""

    def __init__(self, channel: Channel, session: str) -> None:
        self._channel = channel
        self._session = session
        self._lock = threading.Lock()
        self._new_ids = itertools.count(1)
        self._ids: weakref.WeakKeyDictionary[Constant | PoolData, int] = weakref.WeakKeyDictionary()
        # The garbage collector appends to this from any thread, so it needs no lock.
        self._dropped: deque[int] = deque()
        self._dropped_models: deque[str] = deque()
        self._models: weakref.WeakValueDictionary[str, ModelFile] = weakref.WeakValueDictionary()
        self._sent_models: weakref.WeakSet[ModelFile] = weakref.WeakSet()

    def write_constants(
        self, constants: dict[Constant, int], program: Program, seconds: Callable[[], float]
    ) -> None:
        """Blocks for uploads. `seconds` gives the deadline of each."""
        budget = CHUNK_BYTES
        for constant in sorted(constants, key=lambda each: len(each.tensor.data)):
            message = program.constants.add(
                id=constants[constant], weak=constant.weak, parameter=constant.parameter
            )
            size = len(constant.tensor.data)
            most = min(budget, _MOST_INLINE_SCATTERED_BYTES) if constant.scattered else budget
            if size <= max(most, _ALWAYS_INLINE_BYTES) and not constant.lost_message:
                budget -= size
                constant.tensor.write(message.value.tensor, inline=True)
            else:
                message.uploaded = self._upload(constant, seconds())

    def send(self, constant: Constant, size: int, chunks: Iterator[Chunk], seconds: float) -> None:
        """Uploads the bytes of a constant that does not hold them."""
        self.adopt(constant, self._send(constant, size, chunks, seconds))

    def new_id(self, owner: Constant | PoolData) -> int:
        """An id that is freed when `owner` goes, whether or not it is adopted."""
        new = next(self._new_ids)
        weakref.finalize(owner, self._dropped.append, new)
        return new

    def adopt(self, owner: Constant | PoolData, held_id: int) -> None:
        """Call once the coordinator holds `owner` under that id."""
        with self._lock:
            self._ids[owner] = held_id

    def id_of(self, data: PoolData) -> int | None:
        with self._lock:
            return self._ids.get(data)

    def drop(self, data: PoolData, held_id: int) -> None:
        """Frees it, unless another thread has given it a new id since."""
        with self._lock:
            if self._ids.get(data) == held_id:
                self._dropped.append(self._ids.pop(data))

    def load_model(self, data: bytes, seconds: float) -> ModelFile:
        """Equal files share one object, so the coordinator's copy lasts while any is in use."""
        sha256 = hashlib.sha256(data).hexdigest()
        with self._lock:
            model = self._models.get(sha256)
            if model is None:
                metadata = send_model(self._channel, data, seconds, session=self._session)
                model = self._models[sha256] = ModelFile(data, metadata)
                self._sent_models.add(model)
                weakref.finalize(model, self._dropped_models.append, sha256)
            return model

    def write_models(
        self, models: Iterable[ModelFile], program: Program, seconds: Callable[[], float]
    ) -> None:
        """Blocks for those that the coordinator has lost."""
        for model in models:
            program.models.append(model.metadata.sha256)
            with self._lock:
                if model not in self._sent_models:
                    send_model(self._channel, model.data, seconds(), session=self._session)
                    self._sent_models.add(model)

    def take_model_frees(self) -> list[str]:
        """As `take_frees`, less the models that have been loaded again since."""
        with self._lock:
            dropped = {self._dropped_models.popleft() for _ in range(len(self._dropped_models))}
            return sorted(sha256 for sha256 in dropped if sha256 not in self._models)

    def take_frees(self) -> list[int]:
        """The ids of the uploads that no lazy value refers to any more, each once."""
        with self._lock:
            return [self._dropped.popleft() for _ in range(len(self._dropped))]

    def forget(self) -> None:
        """Call when the coordinator has lost something: what can be is sent again when needed."""
        with self._lock:
            for owner in [owner for owner in self._ids if not owner.lost_message]:
                del self._ids[owner]
            self._sent_models.clear()

    def _upload(self, constant: Constant, seconds: float) -> int:
        with self._lock:
            if constant not in self._ids:
                size, chunks = len(constant.tensor.data), constant.tensor.chunks()
                self._ids[constant] = self._send(constant, size, chunks, seconds)
            return self._ids[constant]

    def _send(self, constant: Constant, size: int, chunks: Iterator[Chunk], seconds: float) -> int:
        upload_id = self.new_id(constant)
        first = UploadRequest(session=self._session, id=upload_id, scattered=constant.scattered)
        constant.tensor.write(first.value.tensor, inline=False)
        first.value.tensor.chunked_bytes = size
        list(self._channel.stream("Upload", _with_chunks(first, chunks), UploadResponse, seconds))
        return upload_id


def _with_chunks(first: UploadRequest, chunks: Iterator[Chunk]) -> Iterator[bytes]:
    """Serialised, with one copy of each chunk where protobuf would make three."""
    yield first.SerializeToString()
    for chunk in chunks:
        yield _bytes_before_chunk(len(chunk)) + chunk


@functools.lru_cache(maxsize=16)
def _bytes_before_chunk(size: int) -> bytes:
    message = UploadRequest(chunk=bytes(size)).SerializeToString()
    return message[: len(message) - size]
