"""Models are stored by content, travel once, and survive a restart."""

import hashlib
import json
import resource
import subprocess

import numpy as np
import onnx
import pytest

import insitu
from support import parse_model
from worker_files import state_of

X = np.float32([1, 2, 3])


def adding(amount, padding=0):
    """The bytes of a model that adds `amount`."""
    model = parse_model(
        f"g (float[N] x) => (float[N] y) <float a = {{{amount}}}> {{y = Add(x, a)}}"
    )
    model.doc_string = "." * padding
    return model.SerializeToString()


def stored(worker):
    return {path.stem for path in state_of(worker).glob("models/*.onnx")}


def sha(model):
    return hashlib.sha256(model).hexdigest()


def total_age(session, model):
    return model(session.table("visits")["age"].astype("float32")).sum().compute()


@pytest.fixture
def cluster(visit_files):
    with insitu.local_cluster({"east": visit_files["east"]}, policy={"allow": ["models"]}) as it:
        yield it


@pytest.fixture
def east(cluster):
    return cluster.workers["east"]


def restart_with(worker, **keys):
    worker._daemon._config.update(keys)
    worker.restart()


def test_named_models_survive_a_kill(east):
    with east.connect() as client:
        for name, amount in {"one": 1, "../ü two": 2, "uno": 1, "gone": 3}.items():
            client.load_model(name, adding(amount))
        client.unload_model("gone")
    east.restart()
    with east.connect() as client:
        listed = [(each.name, each.sha256, each.size) for each in client.list_models()]
        assert listed == [
            (name, sha(adding(amount)), len(adding(amount)))
            for name, amount in [("../ü two", 2), ("one", 1), ("uno", 1)]
        ]
        assert client.model_metadata("one").inputs[0].name == "x"
        assert client.run_model("../ü two", {"x": X})[0].tolist() == [3, 4, 5]
    assert stored(east) == {sha(adding(1)), sha(adding(2))}


def test_a_file_goes_with_its_last_name(east):
    with east.connect() as client:
        client.load_model("a", adding(1))
        client.load_model("b", adding(1))
        client.load_model("a", adding(2))
        assert client.run_model("a", {"x": X})[0].tolist() == [3, 4, 5]
        assert client.run_model("b", {"x": X})[0].tolist() == [2, 3, 4]
        client.unload_model("b")
        assert stored(east) == {sha(adding(2))}
        for call in (client.unload_model, client.model_metadata):
            with pytest.raises(insitu.Error, match="no model `b`"):
                call("b")


def test_a_refused_model_replaces_nothing(east):
    with east.connect() as client:
        client.load_model("a", adding(1))
        with pytest.raises(insitu.PlanError):
            client.load_model("a", adding(2)[:-20])
        assert client.run_model("a", {"x": X})[0].tolist() == [2, 3, 4]
    assert stored(east) == {sha(adding(1))}


def test_a_programs_model_travels_once(cluster, east, visits):
    model = adding(1, padding=3 << 20)
    expected = (visits["age"][visits["site"] == "east"] + 1).sum()
    sent = []
    for restarts in (False, False, True):
        if restarts:
            east.restart()
        with cluster.connect() as session:
            assert total_age(session, session.load_model(model)) == expected
            sent.append(session.last_run.model_bytes_sent.get("east", 0))
    assert sent == [len(model), 0, 0]


def test_a_damaged_copy_is_never_run(cluster, east, visits):
    with cluster.connect() as session, east.connect() as client:
        client.load_model("a", adding(1))
        # Of the same size, and a valid model.
        (state_of(east) / "models" / f"{sha(adding(1))}.onnx").write_bytes(adding(2))
    east.restart()
    with cluster.connect() as session, east.connect() as client:
        with pytest.raises(insitu.Error, match="damaged"):
            client.run_model("a", {"x": X})
        expected = (visits["age"][visits["site"] == "east"] + 1).sum()
        assert total_age(session, session.load_model(adding(1))) == expected
        assert client.run_model("a", {"x": X})[0].tolist() == [2, 3, 4]


def test_a_full_store_drops_unnamed_models_and_keeps_named_ones(cluster, east):
    restart_with(east, model_store_mb=1)
    named, first, second, third = (adding(amount, padding=300_000) for amount in range(4))
    with cluster.connect() as session, east.connect() as client:
        client.load_model("named", named)
        for model in (first, second, first, third):
            total_age(session, session.load_model(model))
        assert stored(east) == {sha(named), sha(first), sha(third)}
        too_large = adding(9, padding=900_000)
        with pytest.raises(insitu.Error, match="model_store_mb"):
            client.load_model("large", too_large)
        with pytest.raises(insitu.Error, match="model_store_mb"):
            total_age(session, session.load_model(too_large))
        assert stored(east) == {sha(named), sha(first), sha(third)}


def test_the_models_of_format_version_1_become_shared(east):
    folder = state_of(east) / "models"
    folder.mkdir(parents=True)
    for amount in (1, 3):
        (folder / f"{sha(adding(amount))}.onnx").write_bytes(adding(amount))
    (folder / "interrupted.onnx.partial").write_bytes(b"half")
    written = f'{{\n "format_version": 1,\n "names": {{\n  "old": "{sha(adding(1))}"\n }}\n}}\n'
    (folder / "index.json").write_text(written)
    east.restart()
    with east.connect("ann") as client:
        assert client.run_model("old", {"x": X})[0].tolist() == [2, 3, 4]
        with pytest.raises(insitu.PolicyError, match="only an admin"):
            client.unload_model("old")
        assert (folder / "index.json").read_text() == written
        client.load_model("new", onnx.load_from_string(adding(2)))
    assert json.loads((folder / "index.json").read_text()) == {
        "format_version": 2,
        "names": {"old": sha(adding(1))},
        "sent": [sha(adding(3))],
        "analysts": {"ann": {"names": {"new": sha(adding(2))}}},
    }
    assert len(list(folder.iterdir())) == 4
    east.restart()
    with east.connect("ann") as ann, east.connect("bob") as bob:
        assert [model.name for model in ann.list_models()] == ["new", "old"]
        assert [model.name for model in bob.list_models()] == ["old"]


@pytest.mark.parametrize(
    ("index", "cause"),
    [
        ('{"format_version": 3, "entries": []}', "format version 3"),
        ('{"format_version": 2, "analysts": {"ann": {"names": {"a": "../a"}}}}', "damaged"),
        ('{"format_version": 1, "names": {"a": "../../etc/passwd"}}', "damaged"),
        ('{"format_version": 1, "na', "damaged"),
        ("", "damaged"),
    ],
)
def test_an_unreadable_index_stops_the_worker_and_is_left_alone(east, index, cause):
    path = state_of(east) / "models" / "index.json"
    path.parent.mkdir(parents=True)
    path.write_text(index)
    with pytest.raises(insitu.Error, match=cause):
        east.restart()
    assert path.read_text() == index


def test_two_workers_cannot_share_a_state_folder(east):
    with east.connect() as client:
        client.load_model("a", adding(1))
    command = ["insitu-worker", "--config", east.config]
    second = subprocess.run(command, capture_output=True, text=True, timeout=60, check=False)
    assert second.returncode == 1
    assert "another worker uses the folder" in second.stderr


def test_an_unusable_folder_fails_only_the_load(east):
    (state_of(east) / "models").write_text("")
    with east.connect() as client:
        with pytest.raises(insitu.Error, match="`state` folder") as failure:
            client.load_model("a", adding(1))
        assert str(state_of(east)) not in str(failure.value)
        assert client.execute("Neg", X)[0].tolist() == [-1, -2, -3]


@pytest.mark.parametrize("too_large", ["the model", "the index"])
def test_a_full_disk_loses_no_stored_model(visit_files, too_large):
    # Without an audit log, whose own failure would refuse the call first.
    with insitu.local_cluster({"east": visit_files["east"]}, tls=False) as cluster:
        east = cluster.workers["east"]
        restart_with(east, audit=False)
        with east.connect() as client:
            client.load_model("a", adding(1))
            index = state_of(east) / "models" / "index.json"
            size = len(adding(2)) - 1 if too_large == "the model" else index.stat().st_size - 1
            assert (size < len(adding(2))) == (too_large == "the model")
            resource.prlimit(east.pid, resource.RLIMIT_FSIZE, (size, size))
            for name in ("a", "b"):
                with pytest.raises(insitu.Error, match="`state` folder"):
                    client.load_model(name, adding(2))
            assert client.run_model("a", {"x": X})[0].tolist() == [2, 3, 4]
        # As a crash in the middle of a write leaves it.
        torn = index.with_name("index.json.partial")
        torn.write_bytes(index.read_bytes()[:20])
        east.restart()
        with east.connect() as client:
            assert [each.name for each in client.list_models()] == ["a"]
            assert client.run_model("a", {"x": X})[0].tolist() == [2, 3, 4]
        assert not torn.exists()
