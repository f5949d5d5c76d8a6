"""What a coordinator gets from real workers under secure aggregation, honest or not."""

import contextlib
import os
from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import insitu
import link_pb2 as link
from fake_coordinator import SHARDED, assert_nothing_left, assert_refused, fake_coordinator
from support import split, write_sites

SITES = ("east", "north", "south")
ROWS = pd.DataFrame({"age": np.arange(90) / 8 + 20, "id": np.arange(90) + 1000})
HEADING_WORDS, WORDS_PER_FLOAT = 3, 11


@pytest.fixture(scope="module")
def cluster(tmp_path_factory):
    frames = split(ROWS, dict.fromkeys(SITES, 30))
    files = write_sites(tmp_path_factory.mktemp("masks"), "visits", frames)
    # Public, so that nothing but the requirement stands in the way.
    policy = {"mode": "public", "secure_aggregation": True}
    with insitu.local_cluster(files, policy=policy) as started:
        yield started


@pytest.fixture
def links(cluster):
    with contextlib.ExitStack() as stack:
        yield {site: stack.enter_context(fake_coordinator(cluster, site)) for site in SITES}


def scaled_sums(scales):
    return lambda s: s.sum(s.op("multiply", s.matrix(["age"]), s.constant(np.array(scales, float))))


def new_run(links, sites=SITES):
    run = link.SecureRun(nonce=os.urandom(16))
    group = run.groups.add()
    for site in sites:
        registration = links[site].registration
        run.key_shares.append(registration.key_share)
        group.members.add(site=site, dataset_version=registration.datasets[0].version)
    return run


def ask(fake, run, build, tamper=None, **options):
    message = fake.message(build, secure_run=run, **options)
    request = message.run_stage
    request.secure_run.groups[0].outputs.append(request.stage.outputs[0].id)
    if tamper:
        tamper(request)
    return fake.send(message)


def masked_bytes(reply):
    assert not reply.stage_result.HasField("error"), reply.stage_result.error.message
    (output,), (value,) = reply.stage_result.outputs, reply.values
    assert (output.masked, output.rows) == (True, 0)
    return value.tensor.raw_data


def add_up(parts):
    """For one float, by the layout in docs/security.md: the check word, the rows and the sum."""

    def total(start, size):
        return (
            sum(int.from_bytes(part[start : start + size], "little") for part in parts) % 256**size
        )

    assert {len(part) for part in parts} == {8 * (HEADING_WORDS + WORDS_PER_FLOAT)}
    return total(64, 8), total(72, 8), Fraction(total(0, 64), 2**256)


def assert_uniform(data):
    """The masks are secret, so not seeded: this fails by chance once in 10^9 runs."""
    data = np.asarray(data)
    assert stats.chisquare(np.bincount(data.ravel(), minlength=256)).pvalue > 1e-9 / 2
    ones = np.unpackbits(data, axis=1).sum(axis=0)
    worst = stats.binom.cdf(min(ones.min(), len(data) - ones.max()), len(data), 0.5)
    assert worst * 2 * ones.size > 1e-9 / 2


def test_the_parts_add_up_to_the_exact_total(links):
    run = new_run(links)
    parts = [masked_bytes(ask(links[site], run, scaled_sums([1]))) for site in SITES]
    assert add_up(parts) == (0, len(ROWS), Fraction(ROWS["age"].sum()))
    assert add_up(parts[:2])[0] != 0


def test_one_sites_answers_to_one_question_are_uniform(links):
    question = scaled_sums([1, 0, np.nan, 1e300])
    answers = [masked_bytes(ask(links["north"], new_run(links), question)) for _ in range(300)]
    assert_uniform([np.frombuffer(answer, np.uint8) for answer in answers])


def test_one_long_answer_of_equal_entries_is_uniform(links):
    answer = masked_bytes(ask(links["east"], new_run(links), scaled_sums([1] * 4000)))
    words = np.frombuffer(answer, np.uint64)
    assert len(set(words)) == len(words)
    assert_uniform(words.view(np.uint8).reshape(-1, 8))


def test_the_uniformity_test_rejects_a_word_that_is_not_masked():
    noise = np.random.default_rng(0).integers(0, 256, (300, 376), np.uint8)
    assert_uniform(noise)
    noise[:, 100] &= 0xFE
    with pytest.raises(AssertionError):
        assert_uniform(noise)


@pytest.mark.parametrize(
    "other",
    [
        scaled_sums([0]),
        lambda s: s.sum(s.op("multiply", s.matrix(["id"]), s.constant(np.array([1.0])))),
        lambda s: s.sum(s.op("divide", s.matrix(["age"]), s.constant(np.array([1.0])))),
    ],
    ids=["inputs", "columns", "ops"],
)
def test_masks_cancel_only_if_all_sites_run_the_same(links, other):
    run = new_run(links)
    builds = {"east": scaled_sums([1]), "north": other, "south": other}
    check, _, total = add_up([masked_bytes(ask(links[s], run, builds[s])) for s in SITES])
    assert check != 0
    assert total > 2**128


def test_a_site_masks_for_a_run_only_once(cluster, links):
    run = new_run(links)
    masked_bytes(ask(links["east"], run, scaled_sums([1])))
    assert_refused(ask(links["east"], run, scaled_sums([1])), "secure_aggregation")
    with fake_coordinator(cluster, "east") as second_link:
        assert_refused(ask(second_link, run, scaled_sums([2])), "secure_aggregation")


def test_a_site_that_requires_it_releases_nothing_without(links):
    east = links["east"]
    assert_refused(east.run(scaled_sums([1])), "secure_aggregation")
    assert_refused(east.run(scaled_sums([1]), secure_run=new_run(links)), "secure_aggregation")
    assert_refused(east.run(lambda s: s.vector(), SHARDED), "secure_aggregation")
    rows = ask(east, new_run(links), lambda s: s.vector(), placement=SHARDED)
    assert_refused(rows, "secure_aggregation")


@pytest.mark.parametrize("sites", [("east",), ("east", "north")])
def test_too_few_sites_are_refused(links, sites):
    assert_refused(
        ask(links["east"], new_run(links, sites), scaled_sums([1])), "secure_aggregation"
    )


def swap_key(request):
    request.secure_run.key_shares[1].public_key = os.urandom(32)


def invent_site(request):
    request.secure_run.key_shares[2].site = request.secure_run.groups[0].members[2].site = "west"


def drop_share(request):
    del request.secure_run.key_shares[2]


def count_a_site_twice(request):
    request.secure_run.groups[0].members[2].site = "north"


def count_itself_twice(request):
    request.secure_run.groups[0].members[1].site = "east"


def repeat_output(request):
    request.stage.outputs.append(request.stage.outputs[0])


def leave_itself_out(request):
    request.secure_run.groups[0].members[0].site = "eas"


def drop_nonce(request):
    request.secure_run.nonce = b""


@pytest.mark.parametrize(
    "tamper",
    [
        swap_key,
        invent_site,
        drop_share,
        count_a_site_twice,
        count_itself_twice,
        repeat_output,
        leave_itself_out,
        drop_nonce,
    ],
)
def test_a_forged_run_gets_nothing(links, tamper):
    assert_nothing_left(ask(links["east"], new_run(links), scaled_sums([1]), tamper))
