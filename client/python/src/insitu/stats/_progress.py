"""Shows a procedure's progress."""

import contextlib
import sys
from collections.abc import Callable, Iterator

from tqdm import tqdm

from insitu.v1.procedure_pb2 import Progress

# A call that ends sooner shows no bar, unless it was asked for.
_PATIENCE_SECONDS = 1.0


@contextlib.contextmanager
def progress_bar(name: str, wanted: bool | None) -> Iterator[Callable[[Progress], None] | None]:
    """With None, there is a bar on a terminal and in a notebook."""
    is_watched = (sys.stderr is not None and sys.stderr.isatty()) or "ipykernel" in sys.modules
    if not (is_watched if wanted is None else wanted):
        yield None
        return
    delay = 0 if wanted else _PATIENCE_SECONDS
    with tqdm(desc=name, unit="step", leave=False, delay=delay) as bar:

        def show(progress: Progress) -> None:
            bar.total = progress.most or None
            bar.set_postfix_str(progress.step, refresh=False)
            bar.update(progress.done - bar.n)

        yield show
