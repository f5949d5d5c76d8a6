"""What arrays and tables share: they record calls, and run them when asked."""

import os
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NoReturn, TypeAlias, TypeVar

from insitu._arguments import to_pool_path
from insitu._coordinator import Coordinator
from insitu._detached import Job, Reading, detach
from insitu._errors import plan_error
from insitu._explanation import Explanation
from insitu._graph import Call, Constant, Node, Output, constant, write_program
from insitu._instructions import describe
from insitu._jobs import device_named
from insitu._persist import persist
from insitu._remedies import remedy_for
from insitu._reports import Run
from insitu._source import user_line
from insitu._tensors import unpack_result
from insitu._times import is_time, to_numbers
from insitu.v1.coordinator_pb2 import OutputType, RunReport, SubmitRequest
from insitu.v1.program_pb2 import BREAKPOINT, Instruction, Program, Sink
from insitu.v1.value_pb2 import Value

PoolPath: TypeAlias = str | os.PathLike[str]

_Result = TypeVar("_Result")

_CONDITIONS = ("nan", "inf", "nonfinite")
_MIXED_SESSIONS = "values of two sessions cannot be used together; connect once and reuse it"


class Lazy:
    """An immutable value of a program that has not run yet."""

    __slots__ = ("_cached_type", "_coordinator", "_output")

    def __init__(self, coordinator: Coordinator, output: Node) -> None:
        self._coordinator = coordinator
        self._output = output
        self._cached_type: OutputType | None = None

    def compute(
        self,
        timeout: float | None = None,
        *,
        check_numerics: bool = False,
        device: str | None = None,
    ) -> Any:
        """Runs the program. `timeout`, in seconds, also bounds waiting for an offline site.

        With `check_numerics`, the first op that produces a NaN or an infinity is a DataError.
        `device="gpu"` insists on a GPU wherever the data is, and "cpu" keeps off any.
        """
        return compute(self, timeout=timeout, check_numerics=check_numerics, device=device)[0]

    def submit(
        self,
        timeout: float | None = None,
        *,
        check_numerics: bool = False,
        device: str | None = None,
    ) -> Job[Any]:
        """As `compute`, but returns a detached job. Without `timeout` it may take a day."""
        return _detach((self,), timeout, check_numerics, device, lambda results: results[0])

    def explain(
        self,
        *,
        analyze: bool = False,
        stacks: bool = False,
        timeout: float | None = None,
        check_numerics: bool = False,
        device: str | None = None,
    ) -> Explanation:
        """The typed and placed instructions, and what would leave each site. Runs nothing.

        `stacks` adds the calls that led to each instruction. With `analyze` it runs the program as
        `compute` does, drops the result, and gives time, rows and bytes by stage, site
        and source line. `check_numerics` gives the plan that `compute` has with it.
        """
        settings = Program(check_numerics=bool(check_numerics))
        if analyze:
            if stacks:
                raise plan_error("explain takes either analyze or stacks")
            profile = self._coordinator.profile(
                self._output, self._decode, timeout, settings, device
            )
            return Explanation(profile.text, profile.dot, profile)
        if timeout is not None or device is not None:
            given = "timeout" if device is None else "device"
            raise plan_error(f"explain takes a {given} only with analyze=True")
        plan = self._coordinator.explain(
            self._output, types_only=False, stacks=bool(stacks), settings=settings
        )
        return Explanation(plan.text, plan.dot)

    def _decode(self, value: Value, chunks: Iterator[bytes]) -> Any:
        return unpack_result(value, chunks)

    def _persisted(self, timeout: float | None) -> Node:
        if isinstance(self._output, Constant):
            return self._output
        return persist(self._coordinator, self._output, timeout)

    def _with_breakpoint(self, when: object, at: object) -> Output:
        is_lazy = isinstance(when, Lazy)
        if not (is_lazy or when is None or (isinstance(when, str) and when in _CONDITIONS)):
            raise plan_error('when must be "nan", "inf", "nonfinite" or a lazy boolean array')
        if at is not None and (is_lazy or not isinstance(at, str) or not at):
            raise plan_error('at must be "file:line", and takes no lazy condition')
        operands = (self, when) if is_lazy else (self,)
        _, call = record("breakpoint", operands, {"when": None if is_lazy else when, "at": at})
        call.instruction = Instruction(op=call.instruction.op, type=BREAKPOINT)
        return Output(call, 0)

    def _write_parquet(
        self, path: PoolPath, overwrite: bool, columns: list[str], timeout: float | None
    ) -> int:
        folder = Sink.WriteParquet(path=to_pool_path(path), overwrite=bool(overwrite))
        sink = Sink(write_parquet=folder, columns=columns)
        return int(self._coordinator.run((self._output,), (unpack_result,), timeout, sink)[0])

    def _type(self) -> OutputType:
        if self._cached_type is None:
            self._cached_type = self._coordinator.explain(self._output, types_only=True).outputs[0]
        return self._cached_type

    def __repr__(self) -> str:
        if isinstance(self._output, Constant):
            name = self._output.parameter
            return f"<lazy insitu.Array: {f'parameter {name!r}' if name else 'constant'}>"
        call = self._output.call
        return f"<lazy insitu.{type(self).__name__}: {call.instruction.op.name} at {call.line}>"

    if not TYPE_CHECKING:  # A type checker would accept any attribute.

        def __getattr__(self, name: str) -> NoReturn:
            message = f"a lazy {type(self).__name__} has no attribute {name!r}{remedy_for(name)}"
            raise AttributeError(message, name=name, obj=self)

    def __deepcopy__(self, memo: object) -> "Lazy":
        return self

    def __bool__(self) -> NoReturn:
        raise plan_error(
            "a lazy value has no truth value; use &, | and ~ for and, or and not, "
            "np.where to choose, or compute() it first"
        )

    def __len__(self) -> NoReturn:
        raise plan_error("a lazy value has no len(); use table.count(), array.shape or array.size")

    def __iter__(self) -> NoReturn:
        raise plan_error("a lazy value cannot be iterated over; compute() it first")

    def __array__(self, *args: object, **kwargs: object) -> NoReturn:
        raise plan_error(
            "a lazy value does not convert to a NumPy array by itself; compute() it, "
            "use to_array() on a table, or np.stack to join lazy arrays"
        )

    def __setitem__(self, key: object, value: object) -> NoReturn:
        raise plan_error("a lazy value cannot be changed in place; use np.where or table.assign")


class Reported(Lazy):
    """A lazy value whose result says which sites and rows are behind it."""

    __slots__ = ()

    def _finish(self, decoded: Any, run: Run) -> Any:
        raise NotImplementedError


def record(
    op: str,
    operands: Iterable[object],
    attributes: Mapping[str, object],
    output_count: int = 1,
    coordinator: Coordinator | None = None,
) -> tuple[Coordinator, Call]:
    """Records a call at the user's current line. Without `coordinator`, an operand must be lazy."""
    inputs: list[Node] = []
    for operand in operands:
        if not isinstance(operand, Lazy):
            inputs.append(_time(operand) if is_time(operand) else constant(operand))
            continue
        if coordinator is not None and operand._coordinator is not coordinator:
            raise plan_error(_MIXED_SESSIONS)
        coordinator = operand._coordinator
        inputs.append(operand._output)
    if coordinator is None:
        raise plan_error(f"`{op}` has a lazy value where it needs a plain one; compute() it first")
    return coordinator, Call(describe(op, attributes), tuple(inputs), output_count, user_line())


def _time(value: object) -> Output:
    op, numbers = to_numbers(value)
    return Output(Call(describe(op, {}), (constant(numbers),), 1, user_line()), 0)


def compute(
    *values: Lazy,
    timeout: float | None = None,
    check_numerics: bool = False,
    device: str | None = None,
) -> tuple[Any, ...]:
    """Computes several values as one job, which shares their work and round trips."""
    if not values:
        return ()
    coordinator = coordinator_of("compute", values)
    outputs, decoders = [value._output for value in values], [value._decode for value in values]
    results, run = coordinator.run_reported(
        outputs, decoders, timeout, check_numerics=bool(check_numerics), device=device
    )
    return finish_results(values, results, run)


def submit(
    *values: Lazy,
    timeout: float | None = None,
    check_numerics: bool = False,
    device: str | None = None,
) -> Job[tuple[Any, ...]]:
    """As `compute`, but returns a detached job. Without `timeout` it may take a day."""
    return _detach(values, timeout, check_numerics, device, tuple)


def _detach(
    values: Sequence[Lazy],
    timeout: float | None,
    check_numerics: bool,
    device: str | None,
    pick: Callable[[tuple[Any, ...]], _Result],
) -> Job[_Result]:
    coordinator = coordinator_of("submit", values)
    settings = Program(check_numerics=bool(check_numerics))
    draft = write_program([value._output for value in values], settings)

    def finish(results: list[Any], report: RunReport) -> _Result:
        return pick(finish_results(values, results, coordinator.publish(report)))

    reading = Reading(lambda position: values[position]._decode, finish)
    return detach(coordinator, draft, SubmitRequest(device=device_named(device)), timeout, reading)


def coordinator_of(function: str, values: Sequence[Lazy]) -> Coordinator:
    """Checks the arguments of a function that makes one job of them."""
    if not values:
        raise plan_error(f"{function} needs a lazy value")
    for value in values:
        if not isinstance(value, Lazy):
            raise plan_error(
                f"{function} takes lazy values as separate arguments, not a {type(value).__name__}"
            )
        if value._coordinator is not values[0]._coordinator:
            raise plan_error(_MIXED_SESSIONS)
    return values[0]._coordinator


def finish_results(values: Sequence[Lazy], results: list[Any], run: Run) -> tuple[Any, ...]:
    return tuple(
        value._finish(result, run) if isinstance(value, Reported) else result
        for value, result in zip(values, results, strict=True)
    )
