"""Random programs over random splits equal NumPy on the pooled data."""

import contextlib
from collections import Counter

import numpy as np
import pytest

import insitu
from random_programs import RandomProgram, random_frame
from support import PUBLIC, assert_same, merge_sites, split, write_sites

SEED = 20_190
# Not in order of name, which is the order of the pooled rows.
SITES = ["oslo", "bern", "rome", "cork", "kiel"]
PARTITION_ROWS = 65_536
FIXED_SPLITS = [
    [1],
    [0, 1],
    [1, 1, 1, 1, 1],
    [700, 0, 1, 33, 2049],
    [2 * PARTITION_ROWS + 1, 0, 5],
    [PARTITION_ROWS, PARTITION_ROWS + 513],
]
SPLIT_COUNT = 24
PROGRAMS_PER_SPLIT = 40
PROGRAMS_PER_LARGE_SPLIT = 20


def random_split(random):
    lengths = [int(2 ** random.uniform(0, 11)) for _ in range(random.integers(1, 6))]
    if len(lengths) > 1:
        lengths[random.integers(len(lengths))] = 0
    return lengths


@pytest.fixture(scope="module")
def splits(tmp_path_factory):
    """A cluster, and for each split its pooled frame and its number of sites."""
    random, folder = np.random.default_rng(SEED), tmp_path_factory.mktemp("splits")
    all_lengths = FIXED_SPLITS + [random_split(random) for _ in range(SPLIT_COUNT)]
    sites, pooled = [{site: {} for site in SITES}], []
    for number, lengths in enumerate(all_lengths[:SPLIT_COUNT]):
        names = sorted(random.choice(SITES, len(lengths), replace=False).tolist())
        frame = random_frame(random, sum(lengths))
        frames = split(frame, dict(zip(names, lengths, strict=True)))
        sites.append(
            write_sites(folder, f"split{number}", frames, (".csv", ".parquet")[number % 2])
        )
        pooled.append((frame, len(lengths)))
    with insitu.local_cluster(merge_sites(*sites), policy=PUBLIC) as cluster:
        yield cluster, pooled


def check_program(seed, session, dataset, frame):
    random = np.random.default_rng(seed)
    program = RandomProgram(random)
    program.read(session.table(dataset), frame)
    program.grow(int(random.integers(4, 16)))
    outputs = program.values[-int(random.integers(1, 6)) :]
    try:
        results = insitu.compute(*(value.lazy for value in outputs))
    except insitu.Error as error:
        if getattr(error, "rule", None) == "secure_aggregation":
            raise
        pytest.fail(f"seed {seed}: {error!r}", pytrace=False)
    for value, result in zip(outputs, results, strict=True):
        try:
            assert_same(result, value.pooled, ulps=0, atol=value.error)
            assert (value.lazy.shape, value.lazy.dtype) == (value.shape, value.pooled.dtype)
        except AssertionError as failure:
            pytest.fail(f"seed {seed}: {failure}\n{value.lazy.explain()}", pytrace=False)
    return program, results


def test_random_programs_equal_numpy_on_the_pooled_data(splits):
    cluster, pooled = splits
    session = cluster.connect()
    seen = Counter()
    for number, (frame, site_count) in enumerate(pooled):
        is_large = len(frame) > PARTITION_ROWS
        for index in range(PROGRAMS_PER_LARGE_SPLIT if is_large else PROGRAMS_PER_SPLIT):
            seed = [SEED, number, index]
            program, results = check_program(seed, session, f"split{number}", frame)
            if session.last_run.rounds == 0:
                continue
            seen.update(["programs", f"{site_count} sites"])
            seen.update({str(np.asarray(result).dtype) for result in results})
            seen["dependent reductions"] += session.last_run.rounds > 1
            seen["filters"] += program.filters > 0
            seen["several partitions"] += is_large
            seen["NaN"] += any(np.isnan(result).any() for result in results)

    least = {"programs": 850, "dependent reductions": 200, "filters": 80, "several partitions": 35}
    least |= {"NaN": 100, "float64": 500, "float32": 15, "int64": 30, "bool": 100}
    least |= {f"{count} sites": 35 for count in range(1, 6)}
    assert {kind: seen[kind] for kind in least if seen[kind] < least[kind]} == {}


@pytest.mark.filterwarnings("ignore:.*holds NaN")
def test_so_do_those_that_secure_aggregation_can_pool(splits):
    cluster, pooled = splits
    session = cluster.connect(secure_aggregation=True)
    seen = Counter()
    for number, (frame, site_count) in enumerate(pooled):
        if site_count < 3 or len(frame) > PARTITION_ROWS:
            continue
        for index in range(2 * PROGRAMS_PER_SPLIT):
            # Most programs return rows or take extremes.
            with contextlib.suppress(insitu.PolicyError):
                _, results = check_program([SEED, number, index], session, f"split{number}", frame)
                seen["programs"] += session.last_run.secure_aggregation
                seen["dependent reductions"] += session.last_run.rounds > 1
                seen["NaN"] += any(np.isnan(result).any() for result in results)
    least = {"programs": 80, "dependent reductions": 10, "NaN": 10}
    assert {kind: seen[kind] for kind in least if seen[kind] < least[kind]} == {}
