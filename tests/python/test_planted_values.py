"""Values planted in datasets appear in no error, plan, log, audit record or pending approval."""

import gzip
import io
import re

import numpy as np
import pandas as pd
import pytest

import insitu
from approval_support import APPROVED, Operator
from support import PUBLIC, parse_model

WORD, INTEGER, FRACTION = "Zqxplanted", 918273645, 5647.38291
# Also as the hexadecimal of the word's bytes, and as the numbers print when rounded.
PLANTED = re.compile(r"zqxplanted|5a7178706c|918273|9\.1827|5647[.,]38|5\.64738", re.IGNORECASE)
COUNT = 40


def planted_frame():
    """Each row is different, so that no group is large enough to be released."""
    rows = np.arange(COUNT)
    return pd.DataFrame(
        {
            "word": [f"{WORD}{row}" for row in rows],
            "integer": INTEGER + rows,
            "fraction": FRACTION + rows / 1e6,
            "secret": [f"{WORD} {INTEGER}"] * COUNT,
            "age": 20 + rows,
        }
    )


def parquet(frame):
    file = io.BytesIO()
    frame.to_parquet(file, index=False, compression=None, write_page_checksum=True)
    return file.getvalue()


def files():
    frame = planted_frame()
    csv, table = frame.to_csv(index=False).encode(), parquet(frame)
    word, row = WORD.encode(), f"{WORD},{INTEGER},{FRACTION},{WORD},1\n".encode()
    return {
        "good.csv": csv,
        "good.parquet": table,
        "ragged.csv": csv + word + b"," + row,
        "short_row.csv": csv + word + b"\n",
        "open_quote.csv": csv + b'"' + row,
        "two_quotes.csv": csv + b'"' + row + b'"' + row,
        "latin1.csv": csv + b"\xe4" + row,
        "binary.csv": csv + b"\0\0" + row,
        "no_header.csv": csv.split(b"\n", 1)[1],
        "no_header_alike.csv": b"".join(b"%s%d,x\n" % (word, i) for i in range(9)),
        "no_header_twice.csv": b"%s,%s\na,b\n" % (word, word),
        "title.csv": word + b"\n" + csv,
        "unnamed.csv": b"," + csv.split(b",", 1)[1],
        "stray_word.csv": csv + b"a,%s,%s,b,1\n" % (word, word),
        "totals.csv": b"word,integer\n%s,%d\nTotal,%d\n" % (word, INTEGER, INTEGER),
        "two_marks.csv": b"fraction;secret\n5647.38291;5647,38291\n",
        "two_delimiters.csv": b"a;b,c\n%s;%d,1\n" % (word, INTEGER),
        "cut.csv.gz": gzip.compress(csv, compresslevel=0)[:-30],
        "cut.parquet": table[:-20],
        "bad_footer.parquet": table[:-200] + word * 19 + table[-10:],
        "bad_page.parquet": table.replace(word + b"7", word + b"\xff", 1),
        "not_utf8.parquet": parquet(frame.assign(word=[word + b"\xff"] * COUNT)),
        "too_large.parquet": parquet(frame.assign(integer=np.uint64(INTEGER * 10**10 + 2**63))),
        "is_csv.parquet": csv,
    }


FILES = files()
GOOD = ["good.csv", "good.parquet", "title.csv"]


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    folder = tmp_path_factory.mktemp("planted")
    for name, contents in FILES.items():
        (folder / name).write_bytes(contents)
    datasets = {name: folder / name for name in FILES}
    allow = {"allow": ["models"]}
    hiding = {**allow, "hidden_columns": ["secret"]}
    sites = {
        "plain": {name: {"path": path, "policy": allow} for name, path in datasets.items()},
        "hiding": {name: {"path": path, "policy": hiding} for name, path in datasets.items()},
        "approving": {
            name: {"path": datasets[name], "policy": {**APPROVED, **allow}} for name in GOOD
        },
    }
    sites["plain"]["control"] = {"path": datasets["good.csv"], "policy": PUBLIC}
    with insitu.local_cluster(sites) as cluster:
        yield cluster


@pytest.fixture
def session(cluster):
    """Afterwards, searches all that the daemons have written."""
    with cluster.connect() as session:
        yield session
        assert_clean(repr(session.datasets()))
    assert_clean(cluster._coordinator.log())
    for worker in cluster.workers.values():
        assert_clean(worker.log())
        for file in worker.config.parent.rglob("*"):
            if file.is_file():
                assert_clean(file.read_bytes().decode("latin-1"))


def assert_clean(text):
    found = PLANTED.search(text)
    assert not found, text[max(0, found.start() - 300) : found.end() + 100]


def fails_cleanly(lazy):
    """Returns the error's text, or None if there was no error."""
    try:
        assert_clean(lazy.explain())
        lazy.compute()
    except insitu.Error as error:
        assert_clean(str(error))
        return str(error)
    return None


def test_the_search_finds_each_planted_value(session):
    rows = session.table("control").compute()
    for column in ("word", "integer", "fraction"):
        assert PLANTED.search(str(rows[column][0]))
    assert PLANTED.search(f"{rows['integer'][0]:g}")


def test_the_audit_log_is_among_the_files_searched(cluster, session):
    session.table("control")["age"].sum().compute()
    logs = cluster.workers["plain"].config.parent.glob("*.state/audit/*")
    assert any(b'"control"' in file.read_bytes() for file in logs)


def test_a_broken_file_is_not_quoted(session):
    for site in ("plain", "hiding"):
        for name in FILES.keys() - GOOD:
            table = session.table(name, sites=[site])
            errors = [
                fails_cleanly(table["integer"].sum()),
                fails_cleanly((table["word"] != "").sum()),
                fails_cleanly(table.assign(one=1).groupby("one")["integer"].sum()),
            ]
            assert any(errors), name
            if site == "hiding":
                assert "secret" not in "".join(filter(None, errors))


def model_of(session, signature, body):
    return session.load_model(parse_model(f"g {signature} {body}"))


GATHER = "(int64[N] i) => (float[N] y)", "<float[2] t = {1, 2}> { y = Gather(t, i) }"
PARSE = "(string[N] s) => (float[N] y)", "{ y = Cast<to = 1>(s) }"
ONE_HOT = (
    "(int64[N] i) => (float[N, 2] y)",
    "{ y = ai.onnx.ml.OneHotEncoder<cats_int64s = [1, 2], zeros = 0>(i) }",
)
FAILURES = {
    "rows": lambda _, t: t,
    "a maximum": lambda _, t: t["fraction"].max(),
    "one row": lambda _, t: t[t["age"] == 21]["fraction"].sum(),
    "one cell": lambda _, t: (t["fraction"] * (t["age"] == 21)).sum(),
    "groups by text": lambda _, t: t.groupby("word")["fraction"].sum(),
    "groups by number": lambda _, t: t.groupby("integer")["fraction"].sum(),
    "text as numbers": lambda _, t: t["word"].astype(float).sum(),
    "text in a matrix": lambda _, t: t[["secret", "age"]].to_array().sum(axis=0),
    "an index out of range": lambda s, t: np.take(
        s.parameter("table", [1.0, 2.0]), t["integer"].astype(np.int64)
    ).sum(),
    "a negative power": lambda _, t: (2 ** -t["integer"].astype(np.int64)).sum(),
    "an integer out of range": lambda _, t: (
        t.assign(big=(t["integer"] * 2e10).astype(np.uint64)).groupby("big")["age"].sum()
    ),
    "a model's index": lambda s, t: model_of(s, *GATHER)(t["integer"].astype(np.int64)).sum(),
    "a model's cast": lambda s, t: model_of(s, *PARSE)(t["word"]).sum(),
    "a model's category": lambda s, t: model_of(s, *ONE_HOT)(t["integer"].astype(np.int64)).sum(),
}


@pytest.mark.parametrize("name", FAILURES)
def test_a_failure_on_good_rows_quotes_none(cluster, session, name):
    for dataset in GOOD:
        lazy = FAILURES[name](session, session.table(dataset))
        assert fails_cleanly(lazy)
        Operator(cluster, "approving").approve_all()
        assert "(approval)" not in fails_cleanly(lazy)


def test_a_pending_stage_holds_no_result(cluster, session):
    """Here each cell is about the mean, which the second round is sent."""
    operator = Operator(cluster, "approving")
    fraction = session.table("good.csv", sites=["approving"])["fraction"]
    assert fails_cleanly(fraction.mean())
    operator.approve_all()
    assert "(approval)" in fails_cleanly(((fraction - fraction.mean()) ** 2).sum())
    assert "fraction - open#1" in operator.run()
