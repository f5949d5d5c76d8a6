"""What `explain()` gives: text, which also has the plan's picture and a job's profile."""

from __future__ import annotations

import base64
import html
import os
import shutil
import subprocess
from collections.abc import Iterable
from pathlib import Path
from typing import TYPE_CHECKING, Any

from insitu._errors import Error
from insitu._source import located
from insitu.v1.profile_pb2 import PROFILE_DETAIL_COARSE, Profile
from insitu.v1.program_pb2 import InstructionType

if TYPE_CHECKING:
    import pandas as pd

_LAYOUT_SECONDS = 30
_FIGURES = {"seconds": "float64", "coarse": "bool", "rows": "Int64", "bytes": "Int64"}


class Explanation(str):
    """The text of a plan or of a profile. Jupyter shows it with the plan's picture."""

    dot: str
    """The plan in Graphviz's DOT language; after `analyze=True`, as it ran."""
    _profile: Profile | None

    def __new__(cls, text: str, dot: str = "", profile: Profile | None = None) -> Explanation:  # noqa: PYI034
        explanation = super().__new__(cls, text)
        explanation.dot, explanation._profile = dot, profile
        return explanation

    def to_svg(self) -> str:
        """The plan's picture. It needs Graphviz's program `dot` on PATH."""
        if not self.dot:
            raise Error(located("the coordinator is too old to draw a plan"))
        program = shutil.which("dot")
        if program is None:
            raise Error(
                located(
                    "the plan's picture needs Graphviz's program `dot` on PATH; install it, as "
                    "with `conda install graphviz`, or give the text in `.dot` to another viewer"
                )
            )
        try:
            done = subprocess.run(
                [program, "-Tsvg"],
                input=self.dot.encode(),
                capture_output=True,
                timeout=_LAYOUT_SECONDS,
                check=False,
            )
        except (OSError, subprocess.TimeoutExpired) as error:
            raise Error(located(f"Graphviz could not draw the plan: {error}")) from None
        if done.returncode != 0:
            cause = done.stderr.decode(errors="replace").strip()
            raise Error(located(f"Graphviz could not draw the plan: {cause}"))
        return done.stdout.decode(errors="replace")

    def write_trace(self, path: str | os.PathLike[str]) -> None:
        """Writes the job's timeline as JSON, for ui.perfetto.dev or chrome://tracing."""
        Path(path).write_text(self._analyzed().trace, encoding="utf-8")

    def stages(self) -> pd.DataFrame:
        """A row for each stage at each place. The coordinator's place is ""."""
        columns = {
            "stage": "int64",
            "kind": "object",
            "place": "object",
            "start": "float64",
            "seconds": "float64",
            "rows": "Int64",
            "bytes_sent": "int64",
            "bytes_received": "int64",
        }
        return _frame(
            columns,
            (
                (
                    *(each.number, each.kind, each.place, each.start_ns / 1e9, each.time_ns / 1e9),
                    *(_optional(each, "rows"), each.bytes_sent, each.bytes_received),
                )
                for each in self._analyzed().stages
            ),
        )

    def lines(self) -> pd.DataFrame:
        """A row for each source line at each place, the slowest first."""
        profile = self._analyzed()
        coarse = {each.place for each in profile.stages if each.detail == PROFILE_DETAIL_COARSE}
        return _frame(
            {"line": "object", "place": "object", **_FIGURES},
            (
                (each.line, each.place, *_figures(each, each.place in coarse))
                for each in profile.lines
            ),
        )

    def instructions(self) -> pd.DataFrame:
        """A row for each instruction in each stage at each place, with its type as it ran."""
        columns = {"stage": "int64", "place": "object", "type": "object", "id": "int64"}
        return _frame(
            {**columns, "op": "object", "line": "object", **_FIGURES},
            (
                (
                    *(stage.number, stage.place, InstructionType.Name(step.type), step.id),
                    *(step.op, step.line, *_figures(step, stage.detail == PROFILE_DETAIL_COARSE)),
                )
                for stage in self._analyzed().stages
                for step in stage.steps
            ),
        )

    def _analyzed(self) -> Profile:
        if self._profile is None:
            raise Error(located("this plan has not run; use explain(analyze=True)"))
        return self._profile

    def _repr_mimebundle_(self, **_wanted: object) -> dict[str, str]:
        try:
            svg = self.to_svg()
        except Error as error:
            return {"text/plain": f"{self}\nNo picture: {error}"}
        # As an image, so that nothing in it can run in the notebook.
        image = base64.b64encode(svg.encode()).decode()
        return {
            "text/plain": str(self),
            "image/svg+xml": svg,
            "text/html": f'<img alt="The plan" src="data:image/svg+xml;base64,{image}">'
            f"<pre>{html.escape(self)}</pre>",
        }


def _optional(message: Any, field: str) -> int | None:
    return int(getattr(message, field)) if message.HasField(field) else None


def _figures(entry: Profile.Step | Profile.Line, coarse: bool) -> tuple[object, ...]:
    seconds = entry.time_ns / 1e9 if entry.HasField("time_ns") else None
    return seconds, coarse, _optional(entry, "rows"), _optional(entry, "bytes")


def _frame(columns: dict[str, str], rows: Iterable[tuple[object, ...]]) -> pd.DataFrame:
    # It takes longer to load than all the rest.
    import pandas as pd  # noqa: PLC0415

    return pd.DataFrame(list(rows), columns=list(columns), dtype=object).astype(columns)
