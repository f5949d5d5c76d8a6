"""What a procedure would ask of the sites."""

from dataclasses import dataclass

import pandas as pd

from insitu.stats._result import Summary
from insitu.v1.procedure_pb2 import ProcedureReport


@dataclass(frozen=True, repr=False)
class DryRun:
    stages: pd.DataFrame
    """One row for each: step, hash, sites, and the sites whose policy asks for an approval."""
    plans: dict[str, str]
    """By step, its instructions and what would leave each site, as `explain()` gives them."""
    incomplete: str
    """If not empty, why more stages may follow."""

    @property
    def hashes(self) -> list[str]:
        """For `insitu approve`."""
        return list(dict.fromkeys(self.stages["hash"]))

    def summary(self) -> Summary:
        notes = [self.incomplete] if self.incomplete else []
        return Summary("Stages that the sites would run", {}, [self.stages], notes)

    def __repr__(self) -> str:
        return self.summary().as_text()

    def _repr_html_(self) -> str:
        return self.summary().as_html()


def to_dry_run(report: ProcedureReport) -> DryRun:
    stages = [
        (step.name, stage.hash, list(stage.sites), list(stage.approving_sites))
        for step in report.steps
        for stage in step.stages
    ]
    return DryRun(
        pd.DataFrame(stages, columns=["step", "hash", "sites", "approving_sites"]),
        {step.name: step.text for step in report.steps},
        report.incomplete,
    )
