"""Values that are kept on the pool, and how they are made again when the coordinator loses them."""

from __future__ import annotations

import dataclasses
from typing import Any

from numpy.typing import NDArray

from insitu._coordinator import Coordinator
from insitu._deadline import Deadline
from insitu._errors import UnavailableError
from insitu._graph import Draft, Node, PoolData, constant, read_pool_data, write_program
from insitu._scatter import scatter
from insitu._source import SourceLine, located, user_line
from insitu._values import read_value
from insitu.v1.coordinator_pb2 import RunReport
from insitu.v1.program_pb2 import Program, Sink

# A loop such as `x = (x + 1).persist()` must not hold on to all of its past.
_MOST_RECIPE_BYTES = 64 << 20
_MOST_RECIPE_STEPS = 16


class _Persisted(PoolData):
    """Its recipe holds copies of the persisted values that it came from, so those can be freed."""

    def __init__(self, recipe: Draft | None, line: SourceLine) -> None:
        super().__init__()
        self.recipe = recipe
        self.line = line
        self._advice = f"the value that was persisted at {line} is lost; persist it again"
        self.lost_message = self._advice if recipe is None else ""
        self.steps, self.size = (0, 0) if recipe is None else _cost(recipe)
        self.is_pinned = recipe is not None and any(data.is_pinned for data in recipe.pool_data())

    def create(self, coordinator: Coordinator, data_id: int, deadline: Deadline) -> None:
        assert self.recipe is not None
        # The copies go, and are freed, once this is made.
        result, _ = _run(coordinator, _with_copies(self.recipe), data_id, deadline)
        if result is not None:
            raise UnavailableError(located(f"{self._advice} once a pool worker is online"))


def persist(coordinator: Coordinator, value: Node, timeout: float | None) -> Node:
    """Computes the value, and gives the node that reads it from then on."""
    coordinator.last_run = None
    deadline = Deadline(timeout)
    draft = write_program([value], Program())
    data = _Persisted(_with_copies(draft) if _can_be_kept(draft) else None, user_line())
    data_id = coordinator.uploads.new_id(data)
    result, report = _run(coordinator, draft, data_id, deadline)
    coordinator.publish(report)
    if result is not None:
        return scatter(coordinator, result) if result.ndim else constant(result)
    coordinator.uploads.adopt(data, data_id)
    return read_pool_data(data)


def _run(
    coordinator: Coordinator, draft: Draft, data_id: int, deadline: Deadline
) -> tuple[NDArray[Any] | None, RunReport]:
    """Gives None if the pool has kept the value, and else the value."""
    sink = Sink(persist=Sink.Persist(id=data_id))
    (result,), report = coordinator.run_draft(draft, [read_value], deadline, sink)
    return result, report


def _with_copies(draft: Draft) -> Draft:
    copies = {
        data: _Persisted(data.recipe, data.line) if isinstance(data, _Persisted) else data
        for data in draft.pool_data()
    }
    return dataclasses.replace(draft, data={at: copies[data] for at, data in draft.data.items()})


def _cost(recipe: Draft) -> tuple[int, int]:
    """The jobs that it takes, and the bytes that it holds."""
    earlier = [data for data in recipe.pool_data() if isinstance(data, _Persisted)]
    size = recipe.program.ByteSize() + sum(len(each.tensor.data) for each in recipe.constants)
    size += sum(len(model.data) for model in recipe.models)
    return 1 + sum(data.steps for data in earlier), size + sum(data.size for data in earlier)


def _can_be_kept(draft: Draft) -> bool:
    # Sites may answer differently the next time, and record each question.
    asks_sites = any(each.op.name == "table" for each in draft.program.instructions)
    steps, size = _cost(draft)
    is_small = steps <= _MOST_RECIPE_STEPS and size <= _MOST_RECIPE_BYTES
    return is_small and not asks_sites and not draft.irreplaceable()
