"""A worker reaches its coordinator through proxies, also through ones that cut connections."""

import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import insitu
from consortium import Consortium
from proxies import ConnectProxy
from support import wait_until


@pytest.fixture(scope="module")
def hub(tmp_path_factory):
    with Consortium(tmp_path_factory.mktemp("hub")) as net:
        net.start_coordinator({"north": "dials_in"})
        yield net


@pytest.fixture
def start_north(hub, visit_files):
    started = []

    def start(datasets=visit_files["north"], **keys):
        started.append(hub.start_worker("north", datasets, **keys))
        return started[-1]

    yield start
    for worker in started:
        worker.kill()
    wait_until(lambda: not hub.site("north").online)


@pytest.fixture
def ages(visits):
    return visits[visits["site"] == "north"]["age"].to_numpy(float)


def total_age(hub):
    return hub.session.table("visits")["age"].sum().compute(timeout=60)


@pytest.mark.parametrize("credentials", [None, "north:s3cret"])
def test_jobs_and_relayed_calls_pass_a_proxy(hub, start_north, ages, credentials):
    with ConnectProxy(credentials) as proxy:
        north = start_north(proxy=proxy.url(credentials))
        assert total_age(hub) == ages.sum()
        address, x = hub.coordinator.address, np.arange(500_000.0)
        with insitu.connect_worker(address, identity=hub.identity(), site="north") as relayed:
            np.testing.assert_array_equal(relayed.execute("Neg", x)[0], -x)
        assert proxy.answers == [(address, 200)]
        assert proxy.bytes_up > x.nbytes
        assert "s3cret" not in north.log()


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"credentials": "north:other"}, "user name and password"),
        ({"refusal": 401}, "user name and password"),
        ({"refusal": 403}, "status 403"),
    ],
)
def test_a_proxys_refusal_is_logged_once(hub, start_north, ages, options, words):
    with ConnectProxy(**options) as proxy:
        north = start_north(proxy=proxy.url("north:s3cret"))
        wait_until(lambda: len(proxy.answers) > 3)
        assert north.log().count(words) == 1
        assert proxy.address in north.log()
        assert "s3cret" not in north.log()
        proxy.credentials = proxy.refusal = None
        assert total_age(hub) == ages.sum()


def test_pings_keep_an_idle_link_open(hub, start_north, ages):
    with ConnectProxy(idle_seconds=3) as proxy:
        start_north(proxy=proxy.url(), keepalive_seconds=1)
        assert total_age(hub) == ages.sum()
        time.sleep(5)
        assert total_age(hub) == ages.sum()
        assert (proxy.cuts, len(proxy.answers)) == (0, 1)


def test_pings_go_on_while_a_site_computes(hub, start_north, tmp_path):
    (tmp_path / "many.csv").write_text("age\n" + "50\n" * 500_000)
    with ConnectProxy(idle_seconds=3) as proxy:
        datasets = {"visits": tmp_path / "many.csv"}
        start_north(datasets, proxy=proxy.url(), keepalive_seconds=1, threads=1)
        assert total_age(hub) == 50 * 500_000
        endless = np.sin(hub.session.table("visits")["age"][:, None] * np.arange(1.0, 100_000))
        with pytest.raises(insitu.UnavailableError, match="waiting for north"):
            endless.sum(axis=1).sum().compute(timeout=5)
        assert (proxy.cuts, len(proxy.answers)) == (0, 1)


def test_a_link_that_is_cut_when_idle_comes_back(hub, start_north, ages):
    with ConnectProxy(idle_seconds=0.3) as proxy:
        start_north(proxy=proxy.url())
        for cuts in range(1, 4):
            wait_until(lambda cuts=cuts: proxy.cuts >= cuts)
            assert total_age(hub) == ages.sum()


def test_a_cut_anywhere_in_a_job_leaves_its_answer_right(hub, start_north, ages):
    def three_rounds(x, weights):
        total = 0.0
        for _ in range(3):
            total = ((x + total)[:, None] * weights).sum(axis=1).mean() / 1000
        return total

    random = np.random.default_rng(5)
    with ConnectProxy() as proxy:
        start_north(proxy=proxy.url())
        x = hub.session.table("visits")["age"]
        # The weights go down once, with the first of the three stages.
        before = 8000
        for cuts, count in enumerate([0, 4000, *range(before, before + 1200, 200)], 1):
            assert total_age(hub) == ages.sum()
            weights = random.random(before // 8)
            proxy.cut_after(count)
            actual = three_rounds(x, weights).compute(timeout=60)
            assert proxy.cuts == cuts
            assert actual == pytest.approx(three_rounds(ages, weights), rel=1e-12)


def test_a_half_dead_link_does_not_lock_its_site_out(hub, start_north, ages):
    with ConnectProxy() as proxy:
        north = start_north(proxy=proxy.url())
        assert total_age(hub) == ages.sum()
        proxy.freeze()
        north.kill()
        start_north(proxy=proxy.url())
        wait_until(lambda: "it opened a new link" in hub.coordinator.log())
        assert total_age(hub) == ages.sum()


def test_a_job_starts_over_when_a_worker_with_other_data_takes_the_site(
    hub, start_north, visit_files, visits
):
    with ConnectProxy() as proxy, ThreadPoolExecutor(1) as pool:
        start_north(proxy=proxy.url())
        total_age(hub)
        x = hub.session.table("visits")["age"]
        proxy.freeze()
        squares = pool.submit(((x - x.mean()) ** 2).sum().compute, timeout=60)
        start_north(datasets=visit_files["south"])
        other = visits[visits["site"] == "south"]["age"]
        assert squares.result() == pytest.approx(((other - other.mean()) ** 2).sum(), rel=1e-12)
