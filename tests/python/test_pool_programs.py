"""Random programs on movable rows equal NumPy: on the pool, in the coordinator, beside sites."""

from collections import Counter

import numpy as np
import pytest

import insitu
from random_programs import MOVABLE_ROWS, MovableProgram, random_frame
from support import PUBLIC, assert_same, split, write_sites

SEED = 51_873
# 2 and 3 are also the lengths of other axes, and from 17 on there are several partitions.
ROW_COUNTS = [0, 1, 2, 3, 17, 70, 700, 20_000]
PROGRAMS_PER_COUNT = 20


@pytest.fixture(scope="module")
def site_frame():
    return random_frame(np.random.default_rng(SEED), 70)


@pytest.fixture(scope="module")
def on_pool(site_frame, tmp_path_factory):
    frames = split(site_frame, {"bern": 51, "cork": 0, "kiel": None})
    sites = write_sites(tmp_path_factory.mktemp("sites"), "rows", frames)
    roots = [tmp_path_factory.getbasetemp()]
    options = {"pool": 2, "pool_roots": roots, "pool_threshold_kb": 0, "policy": PUBLIC}
    with insitu.local_cluster(sites, **options) as cluster:
        yield cluster.connect()


@pytest.fixture(scope="module")
def in_coordinator():
    with insitu.local_cluster({}) as cluster:
        yield cluster.connect()


def seeds(kind):
    """Each with its rows."""
    for rows in ROW_COUNTS:
        frame = random_frame(np.random.default_rng([SEED, rows]), rows)
        for index in range(PROGRAMS_PER_COUNT):
            yield [SEED, kind, rows, index], frame


def check(seed, program, seen, *, with_sites=False):
    """Grows the program, and returns its results once they have been compared with NumPy's."""
    try:
        program.grow(int(program.random.integers(4, 16)))
        outputs = program.values[-int(program.random.integers(1, 6)) :]
        results = insitu.compute(*(value.lazy for value in outputs))
        run = program.session.last_run
        for value, result in zip(outputs, results, strict=True):
            assert_same(result, value.pooled, ulps=0, atol=value.error)
            if not (with_sites or program.filters or program.has_filtered_table):
                assert (value.lazy.shape, value.lazy.dtype) == (result.shape, result.dtype)
    except (insitu.Error, AssertionError) as failure:
        pytest.fail(f"seed {seed}: {failure!r}", pytrace=False)
    seen.update(program.used)
    seen["on the pool"] += bool(run.pool)
    seen["on the pool and at sites"] += bool(run.pool and run.sites)
    seen["dependent rounds"] += run.rounds > 1
    seen["filters"] += program.filters > 0
    return results


def assert_seen(seen, least):
    assert {kind: seen[kind] for kind in least if seen[kind] < least[kind]} == {}


def scattered_program(seed, session, frame):
    program = MovableProgram(np.random.default_rng(seed), session)
    program.scatter(frame)
    return program


def test_scattered_arrays_give_the_same_bits_on_the_pool_as_in_the_coordinator(
    on_pool, in_coordinator
):
    seen, seen_here = Counter(), Counter()
    for seed, frame in seeds(0):
        here = check(seed, scattered_program(seed, in_coordinator, frame), seen_here)
        there = check(seed, scattered_program(seed, on_pool, frame), seen)
        for first, second in zip(here, there, strict=True):
            assert first.tobytes() == second.tobytes(), f"seed {seed}"
    assert seen_here["on the pool"] == 0
    least = {"on the pool": 130, "dependent rounds": 40, "filters": 10, "spanning": 70}
    assert_seen(seen, least | {"whole axis": 70, "whole axis after a filter": 3})


def test_files_scattered_arrays_and_persisted_values_line_up(on_pool, tmp_path):
    seen, tables = Counter(), {}
    for seed, frame in seeds(1):
        if len(frame) not in tables:
            folder = tmp_path / str(len(frame))
            folder.mkdir()
            parts = split(frame, {"a": len(frame) // 3, "b": 0, "c": 1, "d": None})
            write_sites(folder, "part", parts, ".parquet")
            tables[len(frame)] = on_pool.read_parquet(folder)
        program = MovableProgram(np.random.default_rng(seed), on_pool, persists=True)
        program.read(tables[len(frame)], frame, MOVABLE_ROWS[0])
        if not program.has_filtered_table:
            program.scatter(frame[::-1])
            program.values = list(program.random.permutation(program.values))
        check(seed, program, seen)
    assert_seen(seen, {"on the pool": 120, "persisted": 60, "spanning": 70, "whole axis": 70})


def test_programs_that_mix_sites_and_the_pool(on_pool, site_frame):
    seen = Counter()
    for seed, frame in seeds(2):
        program = scattered_program(seed, on_pool, frame)
        program.persists = True
        program.read(on_pool.table("rows"), site_frame)
        program.cross()
        check(seed, program, seen, with_sites=True)
    assert_seen(seen, {"on the pool and at sites": 80, "dependent rounds": 80, "whole axis": 25})
