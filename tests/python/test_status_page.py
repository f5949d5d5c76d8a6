"""The status page of a real coordinator, in headless Chromium.

With INSITU_SCREENSHOTS set to a folder, it also takes the manual's pictures.
"""

import os
import signal
from pathlib import Path

import numpy as np
import pytest

import insitu
from consortium import Consortium, restart
from debug_support import waiting
from monitoring_support import HTTP, require_program, url_of
from small_models import SCORE, to_model
from support import free_port, wait_until

if not os.environ.get("INSITU_REQUIRE_TEST_TOOLS"):
    pytest.importorskip("playwright", reason="needs Playwright, which scripts/test installs")
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>&amp;'\""
# It resolves no name and uses no proxy, so it can reach loopback alone.
OFFLINE = ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--no-proxy-server"]


@pytest.fixture(scope="module")
def browser():
    program = require_program("chromium")
    expect.set_options(timeout=60_000)
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=program, args=OFFLINE)


@pytest.fixture
def page(browser):
    """Fails the test on a script's error, a dialog, or a request that the page may not make."""
    faults = []
    with browser.new_context(viewport={"width": 1200, "height": 700}, locale="en-GB") as context:
        page = context.new_page()
        page.on("pageerror", lambda error: faults.append(error))
        page.on("dialog", lambda dialog: faults.append(dialog))
        page.on("console", lambda line: "Security Policy" in line.text and faults.append(line))
        page.on("request", lambda sent: "127.0.0.1:" in sent.url or faults.append(sent))
        yield page
    assert faults == []


def rows(page, section):
    return page.locator(f"#{section} tbody tr")


def photograph(page, name, **options):
    if folder := os.environ.get("INSITU_SCREENSHOTS"):
        page.screenshot(path=Path(folder, name), full_page=True, **options)


def test_a_study_from_the_overview_to_a_jobs_plan(page, visit_files, tmp_path):
    port = free_port()
    with insitu.local_cluster(
        visit_files, pool=1, policy={"allow": ["models"]}, dial_out=True, status_port=port
    ) as cluster:
        session = cluster.connect("analyst-1")
        script = [
            't = session.table("visits").dropna(["age", "bmi"])',
            'X = t[["age", "bmi"]].to_array()',
            'session.load_model(model)(X.astype("float32"))[0].mean().compute()',
            'insitu.stats.glm("event ~ age + bmi", t, family="binomial")',
            "((X - X.mean(axis=0)) ** 2).sum(axis=0).compute()",
            't["rare"].sum().compute()',
        ]
        (tmp_path / "study.py").write_text("\n".join(script))
        names = {"session": session, "model": to_model(SCORE), "insitu": insitu}
        with pytest.MonkeyPatch.context() as patch:
            patch.chdir(tmp_path)
            with pytest.raises(insitu.PolicyError):
                exec(compile("\n".join(script), "study.py", "exec"), names)

        page.goto(f"http://127.0.0.1:{port}/")
        expect(page.locator("#figures")).to_contain_text("3 of 3")
        expect(rows(page, "sites")).to_contain_text(["eastonline", "northonline", "southonline"])
        expect(rows(page, "datasets").first).to_contain_text("min_cell 3; allows modelsid, age")
        expect(rows(page, "pool")).to_contain_text(["pool-0online"])
        expect(rows(page, "models").locator("td")).to_contain_text(["X", "risk, doubled", "1"])
        expect(rows(page, "jobs")).to_contain_text(["refused", "study.py:5", "glm", "study.py:3"])
        expect(rows(page, "refusals")).to_contain_text(["southmin_cell", "northmin_cell"])
        photograph(page, "status.png")

        rows(page, "jobs").filter(has_text="study.py:5").get_by_role("link").click()
        expect(page.locator("#job")).to_contain_text("2 round trips")
        expect(page.locator("#plan")).to_contain_text("Round 2, at east, north, south:")
        expect(rows(page, "source").last).to_contain_text(script[4])
        expect(page.locator(".lane .span-site")).to_have_count(2 * 3)

        page.go_back()
        rows(page, "jobs").filter(has_text="glm").get_by_role("link").click()
        expect(page.locator("#plan h3").first).to_be_visible()
        photograph(page, "job.png", clip={"x": 0, "y": 0, "width": 1200, "height": 860})

        page.go_back()
        session.scatter(np.ones((200_000, 2))).sum().compute()
        expect(rows(page, "jobs").first).to_contain_text("test_status_page.py")
        rows(page, "jobs").first.get_by_role("link").click()
        expect(page.locator(".lane .span-pool")).to_have_count(1)

        page.go_back()
        with waiting(cluster, lambda s: s.table("visits")["age"].breakpoint().sum().compute()) as (
            pause,
            _,
        ):
            expect(rows(page, "jobs").first).to_contain_text(f"{pause.job}paused")


def test_it_follows_a_job_that_waits_and_a_coordinator_that_goes(page, visit_files, tmp_path):
    with Consortium(tmp_path) as study:
        http = {"listen": f"127.0.0.1:{free_port()}"}
        hub = study.start_coordinator({"east": "dials_in", "north": "dials_in"}, http=http)
        east, north = (study.start_worker(name, visit_files[name]) for name in ("east", "north"))
        study.wait_until_online("east", "north")
        page.goto(url_of(hub))
        expect(page.locator("#jobs")).to_contain_text("None since")

        os.kill(east.pid, signal.SIGSTOP)
        north.kill()
        wait_until(lambda: "north is offline" in hub.log())
        age = study.session.table("visits")["age"]
        job = ((age - age.mean()) ** 2).sum().submit()
        expect(rows(page, "sites").last).to_contain_text("northoffline")
        expect(rows(page, "jobs")).to_contain_text([f"{job.name}running"])
        expect(rows(page, "jobs")).to_contain_text(["0 of 2 round trips"])
        page.get_by_role("link", name=job.name).click()
        expect(page.locator(".lane .span-offline")).to_have_count(1)

        os.kill(east.pid, signal.SIGCONT)
        restart(north)
        job.result()
        expect(page.locator("#job")).to_contain_text("succeeded")

        hub.kill()
        expect(page.get_by_role("alert")).to_contain_text("out of date")
        restart(hub)
        expect(page.locator("#job")).to_contain_text("No such job")
        expect(page.get_by_role("alert")).to_be_hidden()


def test_names_and_source_lines_stay_text_behind_a_password(page, tmp_path):
    column = '"' + MARKUP.replace('"', '""') + '"'
    (tmp_path / "rows.csv").write_text(f"{column}\n" + "1\n" * 20)
    (tmp_path / "password").write_text("a-long-enough-password")
    with Consortium(tmp_path) as study:
        http = {**HTTP, "password_file": tmp_path / "password"}
        hub = study.start_coordinator({MARKUP: "dials_in"}, http=http)
        study.start_worker(MARKUP, {MARKUP: tmp_path / "rows.csv"})
        study.wait_until_online(MARKUP)
        with insitu.connect(hub.address, identity=study.identity(MARKUP)) as session:
            model = to_model(SCORE)
            model.producer_name = MARKUP
            session.load_model(model)
            line = "session.table(name)[name].compute()  # </pre><script>alert(1)</script>"
            file = tmp_path / f"{MARKUP}.py"
            file.write_text(line)
            with pytest.raises(insitu.PolicyError):
                exec(compile(line, file, "exec"), {"session": session, "name": MARKUP})

        page.goto(url_of(hub).replace("//", "//any:a-long-enough-password@"))
        times = {"sites": 1, "datasets": 3, "models": 2, "jobs": 2, "refusals": 4}
        for section, count in times.items():
            expect(rows(page, section)).to_have_count(1)
            assert rows(page, section).text_content().count(MARKUP) == count, section
        assert page.locator("main img, main script").count() == 0
        rows(page, "jobs").get_by_role("link").click()
        expect(page.locator("#source")).to_contain_text(line)
        for section in ("job", "timeline", "plan"):
            expect(page.locator(f"#{section}")).to_contain_text(MARKUP)
        assert page.locator("main img, main script").count() == 0


def test_only_the_latest_jobs_are_kept(page):
    port = free_port()
    with insitu.local_cluster({}, status_port=port) as cluster:
        total = cluster.connect().scatter(np.ones(3)).sum()
        for _ in range(110):
            total.compute()
        page.goto(f"http://127.0.0.1:{port}/")
        expect(rows(page, "jobs")).to_have_count(8)
        page.get_by_role("button", name="Show all 100").click()
        expect(rows(page, "jobs")).to_have_count(100)
