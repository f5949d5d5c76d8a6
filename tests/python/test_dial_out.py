"""Who gets a link, and how it ends, whichever side dials."""

import contextlib
import os
import socket
from pathlib import Path

import pytest
from grpc import StatusCode

import insitu
from cli_support import cli
from consortium import ANY_PORT, Consortium, restart
from insitu._authority import Authority
from support import lift, raw_channel, wait_until


@pytest.fixture
def net(tmp_path):
    with Consortium(tmp_path) as consortium:
        yield consortium


@pytest.fixture(scope="module", params=["tls", "plain text"])
def mixed(request, tmp_path_factory, visit_files):
    """East and north dial in, from one address. South is dialled. West never starts."""
    with Consortium(tmp_path_factory.mktemp("mixed"), tls=request.param == "tls") as net:
        south = net.start_worker("south", visit_files["south"], listen=ANY_PORT)
        dialling = dict.fromkeys(["east", "north", "west"], "dials_in")
        net.start_coordinator({**dialling, "south": south.address})
        net.workers = {
            name: net.start_worker(name, visit_files[name]) for name in ("east", "north")
        }
        net.workers["south"] = south
        net.wait_until_online(*net.workers)
        yield net


def total_age(net, site):
    return net.session.table("visits", sites=[site])["age"].sum().compute(timeout=60)


def listening_sockets(pid):
    """Its TCP and Unix sockets that listen, and all of its UDP ones."""
    owned = set()
    for descriptor in Path(f"/proc/{pid}/fd").iterdir():
        with contextlib.suppress(FileNotFoundError):
            owned.add(os.readlink(descriptor))

    def rows(table):
        path = Path(f"/proc/{pid}/net/{table}")
        return [line.split() for line in path.read_text().splitlines()[1:]] if path.exists() else []

    inodes = [row[9] for row in rows("tcp") + rows("tcp6") if row[3] == "0A"]
    inodes += [row[9] for row in rows("udp") + rows("udp6")]
    inodes += [row[6] for row in rows("unix") if int(row[3], 16) & 0x10000]
    return owned & {f"socket:[{inode}]" for inode in inodes}


def assert_north_kept_its_link(net):
    assert net.site("north").online
    assert net.workers["north"].log().count("connected to the coordinator") == 1
    assert "north is offline" not in net.coordinator.log()


def test_sites_behind_one_address_stay_distinct(mixed, visits):
    for site, ages in visits.groupby("site")["age"]:
        assert total_age(mixed, site) == ages.sum()
    pooled = mixed.session.table("visits", exclude=["west"])["age"].sum().compute()
    assert pooled == visits["age"].sum()


def test_the_list_of_sites_says_who_dials(mixed):
    assert mixed.site("north").dials_in
    assert not mixed.site("south").dials_in
    west = mixed.site("west")
    assert (west.dials_in, west.online, west.problem) == (True, False, "it has not dialled in yet")


def test_a_worker_that_dials_listens_on_nothing(mixed):
    address, identity = mixed.coordinator.address, mixed.identity()
    with insitu.connect_worker(address, identity=identity, site="north") as relayed:
        assert [dataset.name for dataset in relayed.datasets()] == ["visits"]
    assert listening_sockets(mixed.workers["north"].pid) == set()
    assert len(listening_sockets(mixed.workers["south"].pid)) == 1


@pytest.mark.parametrize(
    ("name", "code", "words"),
    [
        ("north", StatusCode.OK, ""),
        ("south", StatusCode.PERMISSION_DENIED, "has an address for `south`"),
        ("stranger", StatusCode.PERMISSION_DENIED, "does not list `stranger`"),
    ],
)
def test_a_site_can_ask_whether_it_would_be_accepted(mixed, name, code, words):
    channel = mixed.channel(name, "site")
    question = mixed.stream(channel, "Open", metadata=[("insitu-site", name)])
    answer, message = question.half_close().outcome()
    assert answer == code
    assert words in message
    assert_north_kept_its_link(mixed)


@pytest.mark.parametrize("name", ["south", "stranger"])
def test_only_a_site_listed_as_dialling_in_may(mixed, visits, name):
    code, message = mixed.stream(mixed.channel(name, "site"), "Open").register(name).outcome()
    assert code == StatusCode.PERMISSION_DENIED
    assert "`dials_in`" in message
    assert total_age(mixed, "south") == visits[visits["site"] == "south"]["age"].sum()


@pytest.mark.parametrize(
    ("first", "words"),
    [
        ({"registration": {"name": "north", "protocol_version": 99}}, "protocol version 99"),
        ({"stage_result": {}}, "must begin with a registration"),
        ({"chunk": b"x"}, "must begin with a registration"),
    ],
)
def test_a_bad_start_displaces_no_link(mixed, first, words):
    code, message = mixed.stream(mixed.channel("north", "site"), "Open").send(**first).outcome()
    assert code == StatusCode.INVALID_ARGUMENT
    assert words in message
    assert_north_kept_its_link(mixed)


def test_a_name_stays_text_in_the_log(mixed):
    mixed.stream(mixed.channel("north", "site"), "Open").register("x\nforged\x1b[2J").outcome()
    assert r"x\x0aforged\x1b[2J" in mixed.coordinator.log()


def test_streams_that_never_register_are_few_and_end(net):
    net.start_coordinator({"north": "dials_in", "east": "dials_in"})
    net.workers = {"north": net.start_worker("north")}
    net.wait_until_online("north")
    channel = net.channel("north", "site")
    silent = [net.stream(channel, "Open") for _ in range(45)]
    net.start_worker("east")
    net.wait_until_online("east")
    codes = [stream.outcome()[0] for stream in silent]
    assert (codes.count(StatusCode.CANCELLED), codes.count(StatusCode.RESOURCE_EXHAUSTED)) == (
        40,
        5,
    )
    assert_north_kept_its_link(net)


def test_the_certificate_decides_which_site_it_is(net):
    net.start_coordinator({"north": "dials_in", "east": "dials_in"})
    worker = net.stream(net.channel("north", "site"), "Open").register("east")
    assert "should be `north` is called `east`" in worker.outcome()[1]
    assert "is called `east`" in net.site("north").problem
    assert net.site("east").problem == "it has not dialled in yet"

    worker = net.stream(net.channel("north", "site"), "Open").register("north").register("east")
    assert worker.outcome()[0] == StatusCode.CANCELLED
    assert not net.site("east").online


def test_a_worker_logs_each_cause_once_and_keeps_trying(net, visit_files, visits):
    net.start_coordinator({"north": "dials_in"})
    listening = net.start_worker("other", listen=ANY_PORT)
    lost = net.start_worker("north", coordinator=listening.address)
    stranger = net.start_worker("stranger")
    wait_until(lambda: "does not list `stranger`" in stranger.log())
    wait_until(lambda: "role" in lost.log())

    net.coordinator.kill()
    north = net.start_worker("north", visit_files["north"])
    wait_until(lambda: "nothing listens" in north.log())
    restart(net.coordinator)
    assert total_age(net, "north") == visits[visits["site"] == "north"]["age"].sum()
    assert north.log().count("nothing listens") == lost.log().count("no link") == 1
    assert stranger.log().count("does not list") == 1
    assert "`insitu doctor`" in north.log()


def test_links_return_after_either_daemon_restarts(net, visit_files, visits):
    expected = visits[visits["site"] == "north"]["age"].sum()
    net.start_coordinator({"north": "dials_in"})
    north = net.start_worker("north", visit_files["north"])
    assert total_age(net, "north") == expected
    north.kill()
    net.wait_for_problem("north", "has not dialled in again")
    restart(north)
    assert total_age(net, "north") == expected
    restart(net.coordinator)
    assert total_age(net, "north") == expected


def test_two_workers_with_one_certificate_do_not_take_turns(net, visit_files, visits):
    ages = visits.groupby("site")["age"].sum()
    net.start_coordinator({"north": "dials_in"})
    first = net.start_worker("north", visit_files["north"])
    assert total_age(net, "north") == ages["north"]

    second = net.start_worker("north", visit_files["south"])
    wait_until(lambda: "two workers claim to be north" in first.log())
    assert "two workers claim to be north" in net.coordinator.log()
    assert {total_age(net, "north") for _ in range(50)} == {ages["south"]}
    assert [each.log().count("connected to the") for each in (first, second)] == [1, 1]

    second.kill()
    assert total_age(net, "north") == ages["north"]


@pytest.mark.parametrize("dialler", ["worker", "coordinator"])
@pytest.mark.parametrize("revoked", ["north", "hub"])
def test_revocation_ends_a_live_link(net, dialler, revoked):
    if dialler == "worker":
        net.start_coordinator({"north": "dials_in"})
        north = net.start_worker("north")
    else:
        north = net.start_worker("north", listen=ANY_PORT)
        net.start_coordinator({"north": north.address})
    net.wait_until_online("north")
    if revoked == "north":
        net.revoke("north", at=net.identity("hub", "coordinator"))
    else:
        net.revoke("hub", at=net.identity("north", "site"))
    # Nothing is sent meanwhile, so only the periodic check can notice.
    wait_until(lambda: "revoked" in (net.coordinator if revoked == "north" else north).log())
    wait_until(lambda: not net.site("north").online)
    if revoked == "north":
        net.wait_for_problem("north", "revoked")


def test_expiry_ends_a_live_link(net, tmp_path):
    net.start_coordinator({"north": "dials_in"})
    brief = tmp_path / "brief"
    cli("pki", "request", brief, "--name", "north", "--role", "site")
    signing = ("--ca", net.authority.folder, "--role", "site", "--days", 5 / 86_400)
    cli("pki", "sign", brief / "request.pem", *signing)
    channel = net.enter_context(raw_channel(net.coordinator.address, brief))
    net.stream(channel, "Open").register("north")
    wait_until(lambda: "north is offline" in net.coordinator.log())
    assert "expired" in net.site("north").problem


def test_more_sites_than_the_server_has_threads_leave_room_for_analysts(tmp_path):
    names = [f"site-{number}" for number in range(530)]
    with Consortium(tmp_path, tls=False) as net:
        net.start_coordinator(dict.fromkeys(names, "dials_in"))
        channel = net.channel()
        for name in names:
            net.stream(channel, "Open").register(name).call.initial_metadata()
        wait_until(lambda: net.coordinator.log().count(" is online") == len(names))
        assert lift(net.session, [1, 2]).sum().compute() == 3


def test_a_dialled_site_says_why_it_is_offline(net, tmp_path):
    (tmp_path / "foreign").mkdir()
    [foreign] = Authority(tmp_path / "foreign").issue([("alien", "site")])
    alien = net.start_worker("alien", listen=ANY_PORT, identity=foreign)
    east = net.start_worker("east", listen=ANY_PORT)
    plain = net.start_worker("plain", listen=ANY_PORT, plaintext=True)
    other = net.start_coordinator({})
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        causes = {
            "absent": (f"127.0.0.1:{unused.getsockname()[1]}", "nothing listens"),
            "alien": (alien.address, "CA"),
            "north": (east.address, "east"),
            "hub": (other.address, "role"),
            "plain": (plain.address, "TLS"),
        }
        net.start_coordinator({name: address for name, (address, _) in causes.items()})
        for name, (address, words) in causes.items():
            net.wait_for_problem(name, words)
            assert address in net.site(name).problem
    assert net.coordinator.log().count("wrong version number") == 1


def test_a_worker_that_is_turned_away_in_the_handshake_says_so(net):
    net.start_coordinator({"north": "dials_in"})
    north = net.start_worker("north", plaintext=True)
    wait_until(lambda: "only one of the two uses TLS" in north.log())


def test_daemons_stop_cleanly_while_linked_or_dialling(net):
    coordinator = net.start_coordinator({"north": "dials_in"}, advertise="127.0.0.1:7000")
    assert "peers reach this daemon at 127.0.0.1:7000" in coordinator.log()
    with socket.create_server(("127.0.0.1", 0)) as mute:
        dialling = net.start_worker("east", coordinator=f"127.0.0.1:{mute.getsockname()[1]}")
        linked = net.start_worker("north")
        net.wait_until_online("north")
        net.stream(net.channel("north", "site"), "Open")
        for daemon in (dialling, coordinator, linked):
            daemon.terminate()
            assert daemon._process.wait(60) == 0, daemon.log()
            assert "without waiting" not in daemon.log()


@pytest.mark.parametrize(
    ("value", "words"),
    [("dial_in", "must be `dials_in`, or HOST:PORT"), ("0.0.0.0:1", ".* not a loopback")],
)
def test_a_bad_entry_under_sites_stops_the_coordinator(tmp_path, value, words):
    with Consortium(tmp_path, tls=False) as net, pytest.raises(insitu.Error) as caught:
        net.start_coordinator({"north": value})
    assert caught.match(f"`sites.north` {words}")
