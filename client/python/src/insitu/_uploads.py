"""Decides which constants ride in a program, and uploads the rest, and models, once each."""

import hashlib
import itertools
import threading
import weakref
from collections import deque
from collections.abc import Callable, Iterable, Iterator

from insitu._graph import Constant, ModelFile
from insitu._model_files import send_model
from insitu._rpc import Channel
from insitu._tensors import CHUNK_BYTES
from insitu.v1.coordinator_pb2 import UploadRequest, UploadResponse
from insitu.v1.program_pb2 import Program

# Referring to an upload takes about as many bytes as this, so it would save none.
_ALWAYS_INLINE_BYTES = 16


class Uploads:
    """The values and models that the coordinator holds for one session. Thread-safe."""

    def __init__(self, channel: Channel, session: str) -> None:
        self._channel = channel
        self._session = session
        self._lock = threading.Lock()
        self._new_ids = itertools.count(1)
        self._ids: weakref.WeakKeyDictionary[Constant, int] = weakref.WeakKeyDictionary()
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
            if size <= max(budget, _ALWAYS_INLINE_BYTES):
                budget -= size
                constant.tensor.write(message.value.tensor, inline=True)
            else:
                message.uploaded = self._upload(constant, seconds())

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
        """Call when the coordinator has lost an upload: each is sent again when next needed."""
        with self._lock:
            self._ids.clear()
            self._sent_models.clear()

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
