"""NumPy-style programs on tables that stay at their sites.

with insitu.local_cluster({"north": {"visits": "north.csv"}}) as cluster:
    visits = cluster.connect().table("visits")
    print(visits["age"].mean().compute())
"""

import importlib
from types import ModuleType
from typing import TYPE_CHECKING

# Importing _functions registers NumPy's functions with Array.
from insitu import _functions  # noqa: F401
from insitu._array import Array
from insitu._cluster import LocalCluster
from insitu._debugger import Debugger, debug
from insitu._detached import Job
from insitu._errors import DataError, Error, PlanError, PolicyError, RecordedAt, UnavailableError
from insitu._lazy import compute, submit
from insitu._local_cluster import local_cluster
from insitu._model import Model
from insitu._session import Session, connect
from insitu._source import StackFrame
from insitu._sparse import SparseTensor
from insitu._table import Table
from insitu._tabulation import crosstab, cut, histogram
from insitu._values import Typed
from insitu._worker import WorkerClient, connect_worker

if TYPE_CHECKING:
    from insitu import stats as stats
else:

    def __getattr__(name: str) -> ModuleType:
        # It loads pandas, which takes longer than all the rest.
        if name == "stats":
            return importlib.import_module("insitu.stats")
        raise AttributeError(f"module 'insitu' has no attribute {name!r}")


__all__ = [
    "Array",
    "DataError",
    "Debugger",
    "Error",
    "Job",
    "LocalCluster",
    "Model",
    "PlanError",
    "PolicyError",
    "RecordedAt",
    "Session",
    "SparseTensor",
    "StackFrame",
    "Table",
    "Typed",
    "UnavailableError",
    "WorkerClient",
    "compute",
    "connect",
    "connect_worker",
    "crosstab",
    "cut",
    "debug",
    "histogram",
    "local_cluster",
    "submit",
]
