"""Where work runs when daemons have a GPU, have none, or lose it."""

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm

import insitu
from cli_support import assert_fails, cli, cli_json, to
from gpu_support import BACKENDS, gpu_block, ops_on_gpu, why_no_cuda
from support import parse_model, raises_at_next_line, split, write_sites

NAMES = [f"x{i}" for i in range(40)]
LENGTHS = {"large": 6000, "middle": 3000, "small": 200}
W = np.linspace(-0.2, 0.2, len(NAMES))
GRADIENT_OPS = {"matmul", "negative", "exp", "add", "divide", "subtract", "transpose"}
# The gradient reads about 90 elements for each row.
MIN_ELEMENTS = 100_000


@pytest.fixture(scope="module")
def frame():
    random = np.random.default_rng(3)
    rows = sum(LENGTHS.values())
    table = pd.DataFrame(random.standard_normal((rows, len(NAMES))), columns=NAMES)
    return table.assign(
        y=random.integers(0, 2, rows),
        days=random.integers(1, 90, rows),
        ward=random.choice(["eye", "lung"], rows),
    )


@pytest.fixture(scope="module")
def files(frame, tmp_path_factory):
    return write_sites(tmp_path_factory.mktemp("gpu"), "points", split(frame, LENGTHS), ".parquet")


@pytest.fixture(scope="module", params=BACKENDS)
def backend(request):
    return request.param


@pytest.fixture(scope="module")
def cluster(backend, files):
    block = gpu_block(backend, min_elements=MIN_ELEMENTS)
    policy = {"allow": ["models", "event_times"]}
    with insitu.local_cluster(files, pool=1, policy=policy, gpu=block) as started:
        yield started


@pytest.fixture
def session(cluster):
    with cluster.connect() as opened:
        yield opened


def gradient(table):
    X = table[NAMES].to_numpy() if isinstance(table, pd.DataFrame) else table[NAMES].to_array()
    return X.T @ (1 / (1 + np.exp(-(X @ W))) - table["y"])


def check_gradient(session, frame, sites=None, **options):
    result = gradient(session.table("points", sites=sites)).compute(**options)
    np.testing.assert_allclose(result, gradient(frame), rtol=0, atol=1e-9)
    return session.last_run


def places(run):
    return {worker for ran in run.gpu for worker in ran.workers}


def test_each_site_chooses_by_its_own_size(session, frame):
    run = check_gradient(session, frame)
    assert places(run) == {"large", "middle"}
    assert ops_on_gpu(run, "large") == GRADIENT_OPS
    assert run.warnings == []
    plan = gradient(session.table("points")).explain()
    for ran in run.gpu:
        assert f"%{ran.id} = {ran.op}(" in plan
        assert "test_gpu.py:" in ran.line


def test_a_job_can_insist_on_either_device(session, frame):
    assert places(check_gradient(session, frame, device="gpu")) == set(LENGTHS)
    assert check_gradient(session, frame, device="cpu").gpu == []
    with raises_at_next_line(insitu.PlanError, '"cpu", "gpu" or None', "'cuda'"):
        gradient(session.table("points")).compute(device="cuda")


def test_a_pass_goes_to_the_device_only_if_that_has_most_of_its_kernels(session, frame):
    t = session.table("points")
    eye = gradient(t[t["ward"] == "eye"]).compute()
    np.testing.assert_allclose(eye, gradient(frame[frame.ward == "eye"]), rtol=0, atol=1e-9)
    assert ops_on_gpu(session.last_run, "large") == GRADIENT_OPS | {"compress"}

    whole = (t[NAMES].to_array() * 9).astype(np.int64).sum(axis=0)
    np.testing.assert_array_equal(whole.compute(), (frame[NAMES] * 9).astype(np.int64).sum())
    assert session.last_run.gpu == []


def test_insisting_on_work_without_kernels_is_a_warning(session, frame):
    t = session.table("points")
    with pytest.warns(UserWarning, match="used its CPU, because its GPU has no kernels"):
        count = (t["ward"] == "eye").sum().compute(device="gpu")
    assert count == (frame.ward == "eye").sum()
    with pytest.warns(UserWarning, match="nothing for a GPU"):
        assert t["y"].size.compute(device="gpu") == len(frame)


def test_the_executed_plan_shows_gpu_instructions(session):
    plan = gradient(session.table("points")).explain(analyze=True)
    types = plan.instructions().set_index(["place", "op"])["type"].to_dict()
    assert (types["large", "exp"], types["small", "exp"]) == ("GPU", "FEDERATED")
    assert "GPU" in str(plan)
    assert "GPU" in plan.dot

    local = np.exp(session.scatter(np.ones(4)).sum()).explain(analyze=True, device="gpu")
    on_gpu = local.instructions().query("type == 'GPU'")
    assert (list(on_gpu["op"]), set(on_gpu["place"])) == (["sum", "exp"], {""})


def test_a_breakpoint_and_check_numerics_work_beside_a_device(session, frame):
    x = session.table("points")["x0"]
    total = np.exp(x).breakpoint("nan").sum().compute(device="gpu", check_numerics=True)
    assert total == pytest.approx(np.exp(frame.x0).sum(), rel=1e-12)
    assert {"exp", "sum"} <= ops_on_gpu(session.last_run, "small")
    with pytest.raises(insitu.DataError, match="log: produced a NaN at large"):
        np.log(x).sum().compute(device="gpu", check_numerics=True)


def test_a_procedure_uses_the_device(session, frame):
    fit = insitu.stats.glm("y ~ " + " + ".join(NAMES), session.table("points"), family="binomial")
    expected = sm.GLM(frame.y, sm.add_constant(frame[NAMES]), sm.families.Binomial()).fit(tol=1e-13)
    np.testing.assert_allclose(fit.params, expected.params, rtol=0, atol=1e-8)
    np.testing.assert_allclose(fit.bse, expected.bse, rtol=1e-6)
    assert "linalg.scaled_gram" in ops_on_gpu(session.last_run, "large")


def test_a_model_runs_between_device_nodes(session, frame):
    model = session.load_model(
        parse_model(
            "m (float[N, 40] x) => (float[N, 40] y) { y = Softsign(x) }"
        ).SerializeToString()
    )
    X = session.table("points")[NAMES].to_array()
    result = model((2 * X).astype("float32")).sum(axis=0).compute(device="gpu")
    doubled = 2 * frame[NAMES].to_numpy()
    np.testing.assert_allclose(result, (doubled / (1 + abs(doubled))).sum(axis=0), atol=1e-4)
    assert ops_on_gpu(session.last_run, "small") == {"multiply", "astype", "sum"}


def test_masks_hide_which_sites_used_theirs(cluster, frame):
    with cluster.connect(secure_aggregation=True) as masked:
        for device in (None, "gpu"):
            run = check_gradient(masked, frame, device=device)
            assert run.secure_aggregation
            assert (run.gpu, run.warnings) == ([], [])


def test_the_pool_and_the_coordinator_use_theirs(session):
    a = np.random.default_rng(5).standard_normal((40_000, 30))
    A = session.scatter(a)
    np.testing.assert_allclose((A.T @ A).compute(device="gpu"), a.T @ a, rtol=0, atol=1e-8)
    assert places(session.last_run) == {"pool-0"}

    small = session.scatter(a[:50])
    result = np.exp(small.sum(axis=0) / 50).compute(device="gpu")
    np.testing.assert_allclose(result, np.exp(a[:50].mean(axis=0)), rtol=1e-12)
    assert ops_on_gpu(session.last_run, "the coordinator") == {"sum", "divide", "exp"}


def test_the_coordinator_takes_only_large_products_to_its_device(session):
    for side, expected in [(400, {"matmul"}), (100, set())]:
        a = np.random.default_rng(side).standard_normal((side, side))
        local = session.scatter(np.ones(1)).sum() * a
        np.testing.assert_allclose((local @ a).compute(), a @ a, rtol=0, atol=1e-10)
        assert ops_on_gpu(session.last_run) == expected


def test_the_command_line_can_insist(cluster, default_cluster):
    fit = ["stats", "glm", "--device=gpu"]
    cli(*fit, *to(cluster), "--dataset=points", "--set=response=y", '--set=terms=["x0"]')
    model = ["--dataset=visits", "--set=response=event", '--set=terms=["age"]']
    assert_fails([*fit, *to(default_cluster), *model], "insists on a GPU")


def numbers_in(document):
    if isinstance(document, dict | list):
        items = document.values() if isinstance(document, dict) else document
        return [number for item in items for number in numbers_in(item)]
    return [document] if isinstance(document, float) else []


@pytest.mark.parametrize(
    "procedure",
    [
        ["cox", "--set=time=days", "--set=event=y", '--set=terms=["x0", "x1"]'],
        ["pca", '--set=columns=["x0", "x1", "x2"]'],
        ["describe", '--set=columns=["x0", "ward"]'],
    ],
    ids=lambda words: words[0],
)
def test_procedures_with_steps_on_both_sides_agree_with_the_cpu(cluster, procedure):
    on_cpu, on_gpu = (
        numbers_in(cli_json("stats", *procedure, *to(cluster), "--dataset=points", device))
        for device in ("--device=cpu", "--device=gpu")
    )
    assert on_cpu
    np.testing.assert_allclose(on_gpu, on_cpu, rtol=1e-8, atol=1e-12)


def test_small_cells_are_withheld_behind_device_nodes(session, frame):
    t = session.table("points", sites=["small"])
    rows = frame[-LENGTHS["small"] :]
    cut = np.sort(rows.x0)[-3]
    groups = t.assign(top=t["x0"] > cut, e=np.exp(t["x1"])).groupby("top").agg(e=("e", "mean"))
    with pytest.warns(UserWarning, match="withheld"):
        means = groups.compute(device="gpu")
    assert list(means["e"].dropna()) == [pytest.approx(np.exp(rows.x1[rows.x0 <= cut]).mean())]
    assert "exp" in ops_on_gpu(session.last_run)


def test_without_a_device_insisting_fails_and_names_the_sites(guarded):
    total = guarded.table("visits")["age"].sum()
    with pytest.raises(insitu.PlanError, match="its operator has enabled none") as failure:
        total.compute(device="gpu")
    assert failure.value.sites == ["east", "north", "south"]
    with pytest.raises(insitu.PlanError, match="the coordinator: the job insists on a GPU"):
        guarded.scatter(np.ones(3)).sum().compute(device="gpu")
    assert total.compute(device="cpu") == total.compute()
    assert guarded.last_run.gpu == []


@pytest.mark.parametrize("cause", ["library", "symbol", "device", "driver"])
def test_a_device_that_cannot_be_opened_leaves_the_cpu(files, frame, cause):
    if cause == "driver" and why_no_cuda() != "there is no GPU":
        pytest.skip("this needs the CUDA back end, and no GPU")
    block, logged = {
        "library": lambda: ({"library": "/nowhere/libgpu.so"}, "/nowhere/libgpu.so"),
        "symbol": lambda: ({"library": np._core._multiarray_umath.__file__}, "undefined symbol"),
        "device": lambda: (gpu_block("host", device=3), "no such device"),
        "driver": lambda: (True, "CUDA"),
    }[cause]()
    with insitu.local_cluster({"large": files["large"]}, gpu=block) as cluster:
        session = cluster.connect()
        assert check_gradient(session, frame[: LENGTHS["large"]]).gpu == []
        with pytest.raises(insitu.PlanError, match="could not open its own") as failure:
            gradient(session.table("points")).compute(device="gpu")
        assert "nowhere" not in str(failure.value)
        assert logged in cluster.workers["large"].log()


@pytest.mark.parametrize(
    ("block", "problem"),
    [("yes please", "true, false"), ({"memory": 1}, "memory"), ({"device": -1}, "gpu.device")],
)
def test_a_wrong_block_stops_the_daemon(block, problem):
    with pytest.raises(insitu.Error, match=problem):
        insitu.local_cluster({"north": {}}, gpu=block)


@pytest.mark.parametrize("device", [None, "gpu"])
def test_a_budget_too_small_falls_back_and_says_so(backend, files, frame, device):
    block = gpu_block(backend, memory_mb=1, min_elements=MIN_ELEMENTS)
    with insitu.local_cluster(files, gpu=block) as cluster:
        session = cluster.connect()
        with pytest.warns(UserWarning, match=r"test_gpu.py:\d+: large used its CPU.*out of memory"):
            run = check_gradient(session, frame, device=device)
        assert "large" not in places(run)
        assert ("small" in places(run)) == (device == "gpu")


def test_so_does_a_procedure_once(files, frame):
    block = gpu_block("host", memory_mb=1, min_elements=MIN_ELEMENTS)
    with insitu.local_cluster({"large": files["large"]}, gpu=block) as cluster:
        table = cluster.connect().table("points")
        with pytest.warns(UserWarning, match="large used its CPU.*out of memory") as caught:
            fit = insitu.stats.glm("y ~ " + " + ".join(NAMES), table, family="binomial")
    rows = frame[: LENGTHS["large"]]
    expected = sm.GLM(rows.y, sm.add_constant(rows[NAMES]), sm.families.Binomial()).fit(tol=1e-13)
    np.testing.assert_allclose(fit.params, expected.params, rtol=0, atol=1e-8)
    assert len(caught) == 1


class Controls:
    """What host_backend.cc reads and writes."""

    def __init__(self, folder):
        self.folder = folder

    def take_uploaded_bytes(self):
        log = self.folder / "uploads"
        total = sum(map(int, log.read_text().split()))
        log.unlink()
        return total


@pytest.fixture
def controls(tmp_path, monkeypatch):
    monkeypatch.setenv("INSITU_HOST_DEVICE", str(tmp_path))
    return Controls(tmp_path)


def test_inputs_stay_on_the_device_until_their_file_changes(controls, frame, tmp_path):
    first, second = frame[:3000], frame[3000:6000]
    data_bytes = len(first) * (len(NAMES) + 1) * 8
    sites = write_sites(tmp_path, "points", {"one": first}, ".parquet")
    with insitu.local_cluster(sites, gpu=gpu_block("host", min_elements=0)) as cluster:
        session = cluster.connect()
        check_gradient(session, first)
        assert controls.take_uploaded_bytes() >= data_bytes
        check_gradient(session, first)
        X = session.table("points")[NAMES].to_array()
        (X.T @ X).compute()
        assert controls.take_uploaded_bytes() < 2 * W.nbytes

        write_sites(tmp_path, "points", {"one": second}, ".parquet")
        check_gradient(session, second)
        assert controls.take_uploaded_bytes() >= data_bytes


def test_rows_that_stream_are_never_taken_for_others(controls, tmp_path):
    """Without a cache, later partitions come to lie where earlier ones did."""
    table = pd.DataFrame(np.random.default_rng(1).standard_normal((200_000, 2)), columns=["a", "b"])
    sites = write_sites(tmp_path, "long", {"one": table}, ".parquet")
    block = gpu_block("host", memory_mb=2, min_elements=0)
    with insitu.local_cluster(sites, cache_mb=0, gpu=block) as cluster:
        t = cluster.connect().table("long")
        for name in "abab":
            assert t[name].sum().compute() == pytest.approx(table[name].sum(), rel=1e-10)
            assert controls.take_uploaded_bytes() == table[name].nbytes


def test_the_cpu_takes_over_from_a_device_that_fills_up_or_fails(controls, files, frame):
    rows = frame[: LENGTHS["large"]]
    block = gpu_block("host", min_elements=0)
    with insitu.local_cluster({"large": files["large"]}, gpu=block) as cluster:
        session = cluster.connect()
        (controls.folder / "full").touch()
        with pytest.warns(UserWarning, match="out of memory"):
            assert check_gradient(session, rows).gpu == []
        (controls.folder / "full").unlink()
        assert places(check_gradient(session, rows)) == {"large"}

        (controls.folder / "fail").touch()
        with pytest.warns(UserWarning, match="its GPU has failed"):
            assert check_gradient(session, rows).gpu == []
        (controls.folder / "fail").unlink()
        with pytest.raises(insitu.PlanError, match="its own has failed"):
            check_gradient(session, rows, device="gpu")
        assert check_gradient(session, rows).gpu == []
        assert "fell off the bus" in cluster.workers["large"].log()
