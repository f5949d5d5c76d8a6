"""What a procedure would ask of the sites."""

import re
from dataclasses import dataclass

import pandas as pd

from insitu.stats._result import Summary
from insitu.v1.procedure_pb2 import ProcedureReport

_APPROVAL = re.compile(
    r"^ *(.+) must have approved this stage.* hash is ([0-9a-f]{64})", re.MULTILINE
)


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


def to_dry_run(report: ProcedureReport, moments: list[str]) -> DryRun:
    """`moments` are the plans of a formula's. A plan gives a hash only if a site asks for it."""
    first = {f"moments {number}": plan for number, plan in enumerate(moments, start=1)}
    stages = [
        (name, digest, sites.split(", "), sites.split(", "))
        for name, plan in first.items()
        for sites, digest in _APPROVAL.findall(plan)
    ]
    stages += [
        (step.name, stage.hash, list(stage.sites), list(stage.approving_sites))
        for step in report.steps
        for stage in step.stages
    ]
    return DryRun(
        pd.DataFrame(stages, columns=["step", "hash", "sites", "approving_sites"]),
        first | {step.name: step.text for step in report.steps},
        report.incomplete,
    )
