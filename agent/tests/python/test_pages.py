"""The reports and the lab, in headless Chromium. SCREENSHOTS names a folder to keep pictures in."""

import contextlib
import http.client
import json
import os
import re
import shutil
import subprocess
from pathlib import Path

import pytest
from conftest import POLICIES
from playwright.sync_api import expect, sync_playwright

MARKUP = "<img src=x onerror=alert(1)>"
QUIET = ["--disable-background-networking", "--disable-component-update", "--disable-sync"]
expect.set_options(timeout=120_000)


@pytest.fixture(scope="module")
def browser():
    with sync_playwright() as playwright:
        yield playwright.chromium.launch(executable_path=shutil.which("chromium"), args=QUIET)


@contextlib.contextmanager
def opened(browser, url):
    """A page that may load nothing from elsewhere, and must raise no error."""
    page, trouble = browser.new_page(), []
    own = (url, "data:")
    page.on("request", lambda sent: sent.url.startswith(own) or trouble.append(sent.url))
    page.on("pageerror", lambda error: trouble.append(error))
    page.goto(url)
    yield page
    assert trouble == [] and page.locator("img").count() == 0
    page.close()


def check_looks(page, name):
    """Light and dark differ, no figure is broken, and nothing is wider than the screen."""
    assert not re.search(r"NaN|\binf\b", page.inner_html("main"))
    backgrounds = set()
    for scheme, width in [("light", 1280), ("dark", 1280), ("light", 375), ("dark", 375)]:
        page.emulate_media(color_scheme=scheme)
        page.set_viewport_size({"width": width, "height": 800})
        assert page.evaluate("document.documentElement.scrollWidth") <= width
        backgrounds.add(page.evaluate("getComputedStyle(document.body).backgroundColor"))
        if folder := os.environ.get("SCREENSHOTS"):
            page.screenshot(path=Path(folder) / f"{name}-{scheme}-{width}.png", full_page=True)
    assert len(backgrounds) == 2


def report(repo, *words):
    path = repo.run("tailbench", "report", *words, check=True).stdout.strip()
    return (repo.path / path).as_uri()


def test_a_run_shows_its_tail_and_every_attempt_with_names_as_text(repo, browser):
    level = (repo.path / "scenarios/level5.toml").read_text()
    (repo.path / "odd.toml").write_text(level.replace("svc_b", MARKUP).replace("mid", "</svg>"))
    program = ["--file", POLICIES / "fixed_hedge.rs"]
    run = repo.json("run", "odd.toml", *program, "--clock=virtual", "--json")
    records = (repo.path / run["artifacts"] / "requests.jsonl").read_text().splitlines()
    with opened(browser, report(repo, run["run_id"])) as page:
        expect(page.locator(".finding").first).to_contain_text(MARKUP)
        expect(page.locator("figure").first).to_contain_text("budget: 40")
        assert page.locator("svg").count() == 3
        slowest = page.locator("details").first
        record = json.loads(records[int(slowest.locator("summary").inner_text().split()[1])])
        assert record["outcome"] == "expired"
        assert slowest.locator(".served").count() == len(record["spans"])
        check_looks(page, "run")


def test_an_eval_and_the_index(repo, browser):
    def evaluate(name, *words):
        (repo.path / "program/src/main.rs").write_text(
            (POLICIES / f"{name}.rs").read_text() + f"// {MARKUP}"
        )
        return repo.json("eval", "--class=quick", "--note", MARKUP, *words)

    with opened(browser, report(repo)) as page:
        expect(page.locator("main")).to_contain_text("Nothing is stored")
    repo.git("switch", "--create", "<b>x</b>")
    for name in ["fixed_hedge", "serial", "capacity_aware"]:
        best = evaluate(name)
    verdict = evaluate("copies", "--levels=level1,level3,level5,level10", "--holdout")
    with opened(browser, report(repo, verdict["run_id"])) as page:
        expect(page.locator(".facts")).to_contain_text("<b>x</b> against main")
        assert page.locator(".interval").count() == 4
        assert page.locator("main > .grid svg").first.locator("polyline").count() == 2
        expect(page.locator(".diff .added").last).to_contain_text(MARKUP)
        page.locator("details.level > summary").last.click()
        check_looks(page, "eval")
    with opened(browser, report(repo)) as page:
        assert page.locator("tbody tr").count() == 4 and page.locator("circle title").count() >= 3
        expect(page.locator("tr", has=page.locator(".badge"))).to_contain_text(best["run_id"])
        assert page.locator("a").get_attribute("href") == f"./{verdict['run_id']}.html"
        check_looks(page, "index")


@pytest.fixture
def lab(repo):
    """The port of a lab that this test started."""
    variables = {**os.environ, "PORT": "0"}
    with subprocess.Popen(["tailbench", "lab"], stdout=subprocess.PIPE, env=variables) as server:
        try:
            yield int(re.search(rb"127\.0\.0\.1:(\d+)", server.stdout.readline())[1])
        finally:
            server.terminate()
    assert server.returncode == 0


def test_the_lab_follows_its_controls(repo, lab, browser):
    with opened(browser, f"http://127.0.0.1:{lab}/") as page:
        outcome, p99 = page.locator("#outcome"), page.locator(".tile b").first
        expect(outcome).to_contain_text("helps")
        check_looks(page, "lab")
        page.get_by_label("Hedge delay, ms", exact=True).fill("200")
        expect(p99).to_have_text(re.compile("2[34]. ms"))
        page.get_by_role("button", name="Near saturation").click()
        expect(outcome).to_contain_text("harms")
        page.get_by_label("The loser").select_option("running")
        expect(outcome).to_contain_text("helps")
        page.get_by_label("Workers, slider").press("End")
        expect(page.get_by_label("Workers", exact=True)).to_have_value("256")

        page.get_by_label("Requests a second", exact=True).fill("1e9")
        expect(page.get_by_role("alert")).to_contain_text("the rate must be")
        (repo.path / "bad.toml").write_text(f'"{MARKUP}" = 1')
        page.get_by_label("Or a scenario file").set_input_files(repo.path / "bad.toml")
        expect(page.get_by_role("alert")).to_contain_text(f"line 1: unknown key `{MARKUP}`")
        page.get_by_label("Or a scenario file").set_input_files(repo.path / "scenarios/level7.toml")
        expect(outcome).to_contain_text("60% busy")
        expect(page.get_by_role("alert")).to_be_hidden()


def test_the_lab_refuses_another_name_a_form_and_a_taken_port(repo, lab):
    def status(method, path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", lab)
        with contextlib.closing(connection):
            connection.request(method, path, "{}" if method == "POST" else None, headers)
            return connection.getresponse().status

    names = [f"localhost:{lab}", "example.invalid", f"127.0.0.1.example.invalid:{lab}"]
    assert [status("GET", "/", Host=name) for name in names] == [200, 403, 403]
    assert status("POST", "/figures", **{"Content-Type": "text/plain"}) == 415
    assert repo.run("tailbench", "lab", "--port", lab).returncode == 3
