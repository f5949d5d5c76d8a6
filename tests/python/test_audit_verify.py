"""`insitu audit verify` on copies of a real log, each tampered with in one way."""

import json
import shutil
import subprocess

import pytest

import insitu
from audit_support import audit, check_chain, seal, segments_of


@pytest.fixture(scope="module")
def original(visit_files, tmp_path_factory):
    """Three segments, each of an opening, a stage's text, and two intents with their outcomes."""
    folder = tmp_path_factory.mktemp("audit")
    with insitu.local_cluster({"east": visit_files["east"]}) as cluster:
        east = cluster.workers["east"]
        for start in range(3):
            if start:
                east.restart()
            with cluster.connect("ann") as session:
                for _ in range(2):
                    session.table("visits")["age"].sum().compute()
        for segment in segments_of(east):
            shutil.copy(segment, folder)
    return folder


class Copy:
    def __init__(self, original, folder):
        self.config = folder / "worker.yaml"
        self.config.write_text("state: kept\n")
        self.segments = sorted(shutil.copytree(original, folder / "kept" / "audit").iterdir())
        self.records = check_chain(self.segments)
        self.head = self.records[-1]["hash"]

    def change(self, index, change):
        lines = self.segments[index].read_bytes().splitlines(keepends=True)
        self.segments[index].write_bytes(b"".join(change(lines)))

    def verify(self, *words, code=0):
        return audit("verify", self.config, *words, code=code)


@pytest.fixture
def log(original, tmp_path):
    return Copy(original, tmp_path)


def renamed(line):
    return line.replace(b'"ann"', b'"bob"')


def resealed(line):
    return seal(json.loads(renamed(line)))


def test_an_untouched_log_passes(log):
    (log.segments[0].parent / "notes.txt").write_text("Not a segment.")
    assert json.loads(log.verify("--json")) == {
        "records": 18,
        "last": 18,
        "head": log.head,
        "torn": 0,
        "unfinished_bytes": 0,
    }
    assert "holds the head" in log.verify("--head", log.records[4]["hash"].upper())


@pytest.mark.parametrize(
    ("change", "line", "verdict"),
    [
        (lambda x: [*x[:2], renamed(x[2]), *x[3:]], 3, "edited"),
        (lambda x: [*x[:2], resealed(x[2]), *x[3:]], 3, "edited"),
        (lambda x: [*x[:2], x[2][:100] + b"\n", *x[3:]], 3, "edited"),
        (lambda x: [*x[:2], x[2].replace(b":", b": "), *x[3:]], 3, "edited"),
        (
            lambda x: [each.replace(b"\n", b"\r\n") for each in x],
            1,
            "edited: it ends in a carriage",
        ),
        (lambda x: [*x[:2], *x[4:]], 3, "removed"),
        (lambda x: x[1:], 1, "removed"),
        (lambda x: [*x[:5], x[5][:100]], 6, "removed"),
        (lambda x: [*x[:2], *x[4:], *x[2:4]], 3, "reordered"),
        (lambda x: [*x[:3], x[2], *x[3:]], 4, "inserted"),
        (lambda x: [*x[:2], b"\n", *x[2:]], 3, "inserted"),
        (lambda x: [*x[:2], b"\0" * (17 << 20) + b"\n", *x[2:]], 3, "inserted"),
        (lambda x: [*x[:2], resealed(x[2]), *x[2:]], 3, "inserted"),
        (lambda x: [*x, b"torn?"], 7, "inserted"),
        (
            lambda x: [*x[:2], seal({**json.loads(x[2]), "version": 2}), *x[3:]],
            3,
            "it has format version 2",
        ),
    ],
)
def test_the_first_bad_line_is_named(log, change, line, verdict):
    log.change(1, change)
    assert f"{log.segments[1]}:{line}: {verdict}" in log.verify(code=1)


def test_the_end_of_a_segment_or_a_whole_one_is_missed(log):
    log.change(1, lambda lines: lines[:-1])
    assert f"{log.segments[2]}:1: removed: record 13 stands where record 12" in log.verify(code=1)
    log.segments[1].unlink()
    assert f"{log.segments[2]}:1: removed: record 13 stands where record 7" in log.verify(code=1)


def rewritten(lines):
    forged = lines[:2]
    for line in lines[2:]:
        forged.append(
            seal({**json.loads(renamed(line)), "previous": json.loads(forged[-1])["hash"]})
        )
    return forged


@pytest.mark.parametrize("change", [lambda lines: lines[:-2], rewritten])
def test_only_a_noted_head_shows_a_cut_or_rewritten_end(log, change):
    log.change(2, change)
    assert log.head not in log.verify()
    assert "cut short or rewritten" in log.verify("--head", log.head, code=1)


def test_archived_segments_must_be_accounted_for(log, tmp_path):
    archive = tmp_path / "archive"
    archive.mkdir()
    shutil.move(log.segments[0], archive)
    assert "removed: the log starts with record 7" in log.verify(code=1)
    assert "18 record(s)" in log.verify("--archive", archive, "--head", log.head)
    assert "12 record(s), up to number 18" in log.verify("--after", log.records[5]["hash"])
    log.verify("--after", log.records[4]["hash"], code=1)
    # What stays has its stages' texts.
    assert "age" in audit("show", log.config, "--stage", log.records[2]["intent"]["stage"])
    assert audit("show", log.config).count("released") == 4
    assert audit("show", log.config, "--archive", archive).count("released") == 6


def test_show_gives_what_is_intact_and_then_fails(log):
    log.change(1, lambda x: [*x[:2], renamed(x[2]), *x[3:]])
    command = ["insitu", "audit", "show", "--config", log.config]
    result = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert (result.returncode, result.stdout.count(" ann "), result.stdout.count(" bob ")) == (
        1,
        5,
        0,
    )
    assert f"damaged at {log.segments[1]}:3" in result.stderr


def test_no_log_and_no_hash_are_errors(log):
    for word in ("", "abc", "g" * 64):
        assert "64 hexadecimal digits" in log.verify("--head", word, code=2)
    for segment in log.segments:
        segment.write_bytes(b"")
    assert "no record" in log.verify(code=1)
    shutil.rmtree(log.segments[0].parent)
    assert "there is no audit log" in log.verify(code=1)
