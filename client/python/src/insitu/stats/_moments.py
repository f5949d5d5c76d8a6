"""The pooled moments of center() and scale(), which are computed before the procedure runs."""

from __future__ import annotations

import contextlib
import dataclasses
from collections.abc import Iterator
from contextvars import ContextVar

import numpy as np

from insitu._array import Array
from insitu._errors import DataError
from insitu._graph import parameter
from insitu._reports import Run
from insitu._source import located


@dataclasses.dataclass
class MomentJobs:
    """The jobs that the moments of one call took. In a dry run, the plans that they would have."""

    is_dry: bool
    plans: list[str] = dataclasses.field(default_factory=list)
    runs: list[Run] = dataclasses.field(default_factory=list)

    def changed_sites(self, last: Run) -> list[str]:
        """Those at which these jobs and `last` did not all read one version of a dataset."""
        versions: dict[tuple[str, str], set[str]] = {}
        for run in (*self.runs, last):
            for source in run._manifest.sources:
                key = source.site, source.dataset
                versions.setdefault(key, set()).add(source.dataset_version)
        return sorted({site for (site, _), seen in versions.items() if len(seen) > 1})


_jobs: ContextVar[MomentJobs] = ContextVar("jobs")


@contextlib.contextmanager
def moment_jobs(*, is_dry: bool) -> Iterator[MomentJobs]:
    """A formula is evaluated within this."""
    jobs = MomentJobs(is_dry)
    token = _jobs.set(jobs)
    try:
        yield jobs
    finally:
        _jobs.reset(token)


class Moments:
    """Each becomes a parameter, so that no stage to approve depends on the data."""

    def __init__(self, timeout: float | None) -> None:
        self._timeout = timeout
        self._count = 0
        # The one that is being evaluated, for errors.
        self.factor = ""

    def pool(self, *moments: Array) -> list[Array]:
        stacked: Array = np.stack(moments)  # type: ignore[assignment]
        jobs = _jobs.get()
        if jobs.is_dry:
            jobs.plans.append(stacked.explain())
            numbers = np.ones(len(moments))
        else:
            (numbers,), run = stacked._coordinator.run_reported(
                [stacked._output], [stacked._decode], self._timeout
            )
            jobs.runs.append(run)
        if not np.isfinite(numbers).all():
            raise DataError(
                located(
                    f"`{self.factor}` has no finite pooled moments: its column is undefined or "
                    "infinite in some row, or missing in all"
                )
            )
        parameters = []
        for number in numbers:
            self._count += 1
            declared = parameter(f"moment {self._count} of the formula", np.float64(number))
            parameters.append(Array(stacked._coordinator, declared))
        return parameters
