"""The reports, in a browser."""

import json

from browsing import MARKUP, check_looks, opened
from conftest import POLICIES, TOP
from playwright.sync_api import expect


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
        expect(slowest.locator(".deadline").first).to_be_visible()
        assert slowest.locator(".axis span").all_inner_texts()[0] == "0"
        expect(page.locator(".tile").first).to_contain_text("penalty")
        check_looks(page, "run")


def test_an_eval_and_the_index(repo, browser):
    def evaluate(name, *words):
        (repo.path / "program/src/main.rs").write_text(
            (POLICIES / f"{name}.rs").read_text() + f"// {MARKUP}"
        )
        return repo.json("eval", "--class=quick", "--note", MARKUP, *words)

    repo.git("switch", "--create", "<b>x</b>")
    for name in ["fixed_hedge", "serial", "capacity_aware"]:
        best = evaluate(name)
    verdict = evaluate("copies", "--levels=level1,level3,level5,level10", "--holdout")
    with opened(browser, report(repo, verdict["run_id"])) as page:
        expect(page.locator(".facts")).to_contain_text("<b>x</b> against main")
        assert page.locator(".interval").count() == 4
        assert page.locator("main > .grid svg").first.locator("polyline").count() == 2
        expect(page.locator(".diff .added").last).to_contain_text(MARKUP)
        findings = page.locator(".finding").evaluate_all("all => all.map(p => p.lastChild.data)")
        assert findings and all(page.text_content("main").count(line) == 1 for line in findings)
        page.locator("details.level > summary").last.click()
        check_looks(page, "eval")
    with opened(browser, report(repo)) as page:
        assert page.locator("tbody tr a").count() == 4 and page.locator("circle title").count() >= 3
        first = page.locator("tbody tr").first
        for words in (best["run_id"], "best", "<b>x</b>", "the basic ladder"):
            expect(first).to_contain_text(words)
        expect(page.locator("tbody")).to_contain_text("unranked: it was not on the whole ladder")
        check_looks(page, "index")
        first.locator("a").click()
        expect(page.locator("h1")).to_contain_text(best["run_id"])
        page.get_by_role("link", name="All results").click()
        expect(page.locator("h1")).to_have_text("Results")


def test_sweeps_tunes_capacity_searches_and_loops_have_their_charts(repo, browser):
    tunable = ["--file", POLICIES / "repeated_hedge.rs", "--levels=level3", "--seeds=2"]
    results = {
        "sweep": repo.json("sweep", *tunable, "--json"),
        "tune": repo.json("tune", *tunable, "--trials=12", "--class=quick", "--json"),
        "capacity": repo.json("capacity", "level1", "--duration-s=2", "--slo=p99<40ms", "--json"),
    }
    words = {
        "sweep": "over the baseline",
        "tune": "No limit was set.",
        "capacity": "the objective: p99<40ms, and at most 1% of requests fail",
        "loop": "Nothing was kept",
    }
    repo.json("loop", "--agent", f"true '{MARKUP}'", "--trials=2", "--rounds=1", "--json")
    for name, run_id in [*((k, v["run_id"]) for k, v in results.items()), ("loop", "loop.1")]:
        with opened(browser, report(repo, run_id)) as page:
            assert (
                page.locator("svg :is(circle, polyline)").count() > 0
                and page.locator("tbody tr").count() > 0
            )
            expect(page.locator("main")).to_contain_text(words[name])
            check_looks(page, name)
    with opened(browser, report(repo)) as page:
        page.get_by_role("link", name="agents").click()
        expect(page.locator("figure").first).to_contain_text("evals spent")
        check_looks(page, "agents")


def test_a_tie_is_no_lead_and_a_policy_states_its_limit_and_marks_its_penalties(repo, browser):
    for name in ("a", "b"):
        (repo.path / f"{name}.rs").write_text((POLICIES / "copies.rs").read_text() + f"// {name}")
    # Two seeds now and then cannot tell even the baseline from them.
    flags = ["--no-references", "--seeds=4", "--seed=1", "--json"]
    sweep = repo.json("sweep", "--file", "a.rs", "b.rs", *flags)
    with opened(browser, report(repo, sweep["run_id"])) as page:
        expect(page.locator(".facts")).to_contain_text("a.rs and b.rs tie")
    flags = ["--policy=grpc", "--scenario=scenarios/level3.toml", "--trials=2", "--seeds=2"]
    with opened(browser, report(repo, repo.json("tune", *flags, "--json")["run_id"])) as page:
        for words in ("The limit is 10.0%.", "% failed*", "* Not a real time"):
            expect(page.locator("main")).to_contain_text(words)
        check_looks(page, "policy")


def test_storms_services_and_wall_replays_show_all_of_themselves(repo, browser):
    examples = TOP / "examples"
    storm = ["--scenario", examples / "storms/queue.toml", "--no-rates", "--troubles=outage"]
    command = f"python3 {examples / 'services/python/app.py'}"
    service = [examples / "services/shop.toml", "--command", command, "--duration-s=1"]
    results = {
        "storm": repo.json("storm", *storm, "--json"),
        "service": repo.json("run", *service, "--json"),
        "fleet": repo.json("run", "mixed", "--clock=wall", "--duration-s=1", "--json"),
    }
    for name, result in results.items():
        with opened(browser, report(repo, result["run_id"])) as page:
            assert page.locator("polyline").count() > 0 < page.locator("tbody tr").count()
            check_looks(page, name)
