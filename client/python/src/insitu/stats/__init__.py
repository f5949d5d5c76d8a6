"""Statistics on lazy tables. The coordinator computes them; see docs/procedures.md."""

from insitu.stats._clusters import *  # noqa: F403
from insitu.stats._glm import *  # noqa: F403
from insitu.stats._summaries import *  # noqa: F403
from insitu.stats._survival import *  # noqa: F403
from insitu.stats._validation import *  # noqa: F403
