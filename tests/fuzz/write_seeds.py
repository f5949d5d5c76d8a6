"""Writes the fuzzers' first inputs: what the SDK really sends, and the docs' configurations."""

import contextlib
import hashlib
import re
import sys
import warnings
from pathlib import Path

import numpy as np
import pandas as pd
from onnx import TensorProto, helper

import insitu
from foreign_ops import record
from insitu import _values
from insitu._authority import Authority
from insitu._rpc import Channel
from insitu.v1.coordinator_pb2 import UploadRequest
from nd4j_cases import all_calls
from onnx_cases import node_cases
from random_programs import MovableProgram, RandomProgram, random_frame
from support import PUBLIC, ROOT, split, write_sites
from test_onnx_programs import NATIVE_OPS, as_program

LARGEST = 8192
VECTOR = helper.make_tensor_type_proto(TensorProto.DOUBLE, [None])
ALL_WORKER_KEYS = """
name: north
plaintext: true
listen: 127.0.0.1:0
coordinator: localhost:7000
proxy: http://user:p%40ss@127.0.0.1:3128
gpu: {device: 0, memory_mb: 100}
policy: {mode: approved, allow: [models], analysts: [ann], expires: 2030-01-01}
datasets:
  visits: &visits {path: a.csv, columns: [a, b], missing: {a: [0], "*": ["?"]}, decimal: ","}
  again: *visits
"""


def save(folder, data):
    folder.mkdir(parents=True, exist_ok=True)
    if len(data) <= LARGEST:
        (folder / hashlib.sha256(data).hexdigest()).write_bytes(data)


def table_results(t):
    mended = t.rename(columns={"s": "unit"}).replace({"unit": {"x": "z"}}).fillna({"b": 0})
    banded = t.assign(band=insitu.cut(t["a"], [-9, 0, 9])).categorize("s", ["x", "y"])
    return [
        mended[mended["unit"].isin(["y", "z"])].dropna()["a"].sum(),
        banded.groupby(["band", "s"]).agg(n=("a", "size"), spread=("b", "std")),
        t.groupby("k").sum(),
        insitu.crosstab(banded["s"], banded["y"]),
        insitu.histogram(t["a"], [-1, 0, 1]),
        t[t["d"] > np.datetime64("2020-01-09")]["s"].map({"x": 1.5}).mean(),
        np.linalg.qr(t[["a", "c"]].to_array(), mode="r"),
        t.drop(columns="c"),
    ]


def procedures(t):
    stats = insitu.stats
    yield lambda: stats.describe(t, by="s")
    yield lambda: stats.corr(t, ["a", "b"])
    yield lambda: stats.quantile(t, [0.1, 0.5], ["a"])
    yield lambda: stats.glm("y ~ a * C(s)", t, "binomial", offset="c", cov_type="HC0")
    yield lambda: stats.cox("k ~ a + c", t, event="y")
    yield lambda: stats.kaplan_meier(t, "k", "y", grid=[0, 1, 2], by="s")
    yield lambda: stats.kmeans(t, 2, ["a", "c"], init=np.eye(2))
    yield lambda: stats.pca(t, 1, ["a", "c"], standardize=True)
    yield lambda: stats.validate(t["c"] ** 2 / 4, t, "y")


def jobs(session, frame):
    t = session.table("t")
    yield from procedures(t)
    yield from (each.compute for each in table_results(t))
    yield lambda: np.log(t["a"]).sum().compute(check_numerics=True)
    for seed in range(100):
        random = np.random.default_rng(seed)
        program = MovableProgram(random, session) if seed % 4 == 0 else RandomProgram(random)
        program.read(t, frame)
        if seed % 4 == 0:
            program.scatter(frame[:20])
        program.grow(6)
        yield program.values[-1].lazy.compute
    for call, *_ in all_calls().values():
        outputs = len(call.expected)
        lazy = record(session, call.op, *call.inputs, domain="nd4j", outputs=outputs, **call.named)
        yield lazy[0].compute
    cases = {case.node.op_type: case for case in node_cases() if len(case.model.graph.node) == 1}
    for op in NATIVE_OPS:
        with contextlib.suppress(KeyError, ValueError, insitu.Error):
            yield as_program(session, cases[op])[0].compute


def write_programs(folder):
    def spy(self, method, request, *rest):
        if method == "Submit":
            save(folder / "program", request.SerializeToString())
        return call(self, method, request, *rest)

    call, Channel.call = Channel.call, spy
    frame = random_frame(np.random.default_rng(0), 100)
    frame["y"], frame["s"] = frame["c"] > frame["a"], np.resize(["x", "y"], 100)
    frame["d"] = pd.date_range("2020-01-01", periods=100).date
    sites = write_sites(folder, "t", split(frame, {"north": 40, "south": None}), ".parquet")
    with insitu.local_cluster(sites, policy=PUBLIC) as cluster:
        for job in jobs(cluster.connect(), frame):
            # One that fails is as good a seed.
            with contextlib.suppress(insitu.Error):
                job()


def write_tensors(folder):
    values = [np.arange(6).reshape(2, 3).astype(code) for code in "? u1 i8 f2 f8 c8".split()]
    values += [
        np.array(["a", "größe"]),
        {1: np.ones(1)},
        insitu.Typed(None, helper.make_optional_type_proto(VECTOR)),
    ]
    values += [insitu.Typed([np.ones(2), np.ones(3)], helper.make_sequence_type_proto(VECTOR))]
    values += [insitu.SparseTensor((2, 3), np.ones(2), [[0, 1], [1, 2]])]
    for value in values:
        for inline_bytes in (0, LARGEST):
            upload, writer = UploadRequest(), _values.ValueWriter(inline_bytes)
            writer.write(value, None, upload.value)
            upload.chunk = b"".join(writer.chunks())
            save(folder, upload.SerializeToString())
    table = UploadRequest()
    column = table.value.table.columns.add(schema={"name": "a", "kind": 1})
    for part, array in ((column.values, np.ones(2)), (column.missing, np.zeros(2, bool))):
        _values.pack(array).write(part, inline=True)
    save(folder, table.SerializeToString())


def write_configurations(folder):
    """The docs' own name identities that do not exist, so each is also written in plain text."""
    texts = [ALL_WORKER_KEYS]
    for page in sorted((ROOT / "docs").glob("*.md")):
        texts += re.findall(r"```yaml\n(.*?)```", page.read_text(), re.DOTALL)
    (identity,) = Authority(folder).issue([("north", "site")])
    for text in texts:
        if not re.search(r"^(name|sites):", text, re.MULTILINE):
            text = f"name: north\nlisten: localhost:0\nidentity: x\n{text}"  # noqa: PLW2901
        for security in (
            f"identity: {identity}",
            "plaintext: true\nplaintext_beyond_loopback: true",
        ):
            save(folder / "config", re.sub(r"identity: .*", security, text).encode())


if __name__ == "__main__":
    warnings.simplefilter("ignore")
    seeds = Path(sys.argv[1])
    seeds.mkdir(parents=True)
    write_programs(seeds)
    write_tensors(seeds / "tensor")
    write_configurations(seeds)
