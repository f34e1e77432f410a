"""The lab's page, used with keys and a mouse."""

import contextlib
import http.client
import os
import random
import re
import subprocess

import pytest
from browsing import MARKUP, check_looks, opened
from conftest import TOP
from playwright.sync_api import expect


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


@pytest.fixture
def page(lab, browser):
    with opened(browser, f"http://127.0.0.1:{lab}/") as page:
        yield page


def answer(page):
    """The headline, once it is that of the controls."""
    expect(page.locator("#answer")).not_to_have_class("outdated")
    return page.locator("#outcome")


def refined(page):
    answer(page)
    expect(page.locator("#figures")).to_have_attribute("aria-busy", "false")


def type_into(page, label, text):
    page.get_by_label(label, exact=True).click()
    page.keyboard.press("Control+A")
    page.keyboard.type(text, delay=30)


def choose(page, path):
    page.get_by_label("Or a file").set_input_files(path)
    expect(page.locator("#source")).to_contain_text(path.name)


def test_typing_and_dragging_to_either_end_never_leave_old_figures_looking_current(page):
    expect(answer(page)).to_contain_text("helps")
    near = page.get_by_role("button", name="Near saturation")
    near.click()
    expect(near).to_have_attribute("aria-pressed", "true")
    expect(answer(page)).to_contain_text("harms")
    type_into(page, "Requests a second", "40")
    expect(answer(page)).to_contain_text("28.4% busy")
    expect(near).to_have_attribute("aria-pressed", "false")

    for slider in page.locator("[type=range]").all():
        near.click()
        for end, limit in [(-50, "data-low"), (400, "data-high")]:
            slider.hover()
            box = slider.bounding_box()
            page.mouse.down()
            page.mouse.move(box["x"] + end, box["y"], steps=4)
            page.mouse.up()
            number = page.locator("#" + slider.get_attribute("data-for"))
            expect(number).to_have_value(slider.get_attribute(limit))
            assert not re.search(r"NaN|\binf\b", answer(page).inner_text())

    for absurd in ["1e12", "-3", "2.5"]:
        type_into(page, "Workers", absurd)
        expect(page.get_by_role("alert")).to_have_text(re.compile("^Workers: give a whole number"))
        expect(page.locator("#figures")).to_have_class("outdated")


def test_the_headline_the_map_and_the_command_line_agree(repo, page):
    page.get_by_role("button", name="Near saturation").click()
    type_into(page, "Requests a second", "70")
    type_into(page, "Hedge delay, ms", "89")
    flags = ["--preset=Near saturation", "--rps=70", "--hedge-ms=89", "--json"]
    plain, hedged = repo.json("lab", "compare", *flags)["rows"]
    ratio = float(answer(page).get_attribute("data-ratio"))
    assert ratio > 1.1 and ratio == pytest.approx(hedged["cost"] / plain["cost"], 1e-5)
    assert float(page.locator("td.chosen").inner_text()) == pytest.approx(ratio, 0.06)
    refined(page)
    assert page.locator("td.unsure").count() == 0
    expect(page.locator("#canceling")).to_contain_text("which helps")

    page.get_by_label("The loser").select_option("running")
    type_into(page, "Limit on extra load, %", "1")
    expect(answer(page)).to_contain_text("This hedge helps over your limit")
    refined(page)
    check_looks(page, "lab")
    page.get_by_label("Slow calls, %, slider").scroll_into_view_if_needed()
    expect(answer(page)).to_be_in_viewport(ratio=1)

    expect(page.locator("#next")).to_contain_text("first Save this system as lab.toml and then run")
    page.locator("#best").evaluate("node => node.dataset.kept = 'yes'")
    with page.expect_download() as download:
        page.get_by_role("button", name="Save this system").click()
    assert page.locator("#best").get_attribute("data-kept") == "yes"
    assert page.locator("#figures").get_attribute("aria-busy") == "false"
    download.value.save_as(repo.path / "lab.toml")
    command = page.locator("#command").inner_text().replace("all", "grpc").split()
    assert repo.json(*command[1:], "--trials=1", "--seeds=2", "--json")["max_extra_load"] == 0.01


def test_a_reload_a_copied_link_and_back_give_the_same_view(repo, browser, page):
    type_into(page, "Hedge delay, ms", "200")
    first = answer(page).inner_text()
    choose(page, repo.path / "scenarios/level7.toml")
    expect(answer(page)).to_contain_text("60% busy")
    second = answer(page).inner_text()
    with opened(browser, page.url) as other:
        expect(answer(other)).to_have_text(second)
    page.reload()
    expect(answer(page)).to_have_text(second)
    page.goto("data:text/html,elsewhere")
    page.go_back()
    expect(answer(page)).to_have_text(second)
    page.go_back()
    expect(answer(page)).to_have_text(first)
    expect(page.get_by_label("Hedge delay, ms", exact=True)).to_have_value("200")


def test_it_takes_scenarios_latencies_and_traces(repo, page):
    alert, mine = page.get_by_role("alert"), repo.path / "mine.toml"
    mine.write_text(f'"{MARKUP}" = 1')
    choose(page, mine)
    expect(alert).to_contain_text(f"mine.toml:1: unknown key `{MARKUP}`")
    mine.write_text((repo.path / "scenarios/level7.toml").read_text())
    choose(page, mine)
    expect(answer(page)).to_contain_text("60% busy")
    expect(page.get_by_label("Workers", exact=True)).to_be_hidden()
    expect(page.get_by_label("The loser")).to_have_value("")
    page.get_by_label("The loser").select_option("none")
    expect(page.locator("#figures")).to_contain_text(
        'the file gives store the cancellation "queued"'
    )

    table = repo.path / "times.csv"
    table.write_text(
        "a,b\n" + "".join(f"{n % 7},{300 if n % 20 == 0 else 10}\n" for n in range(2000))
    )
    choose(page, table)
    expect(alert).to_contain_text("could be column")
    type_into(page, "Column", "b")
    expect(answer(page)).to_contain_text("helps")
    page.get_by_label("Unit").select_option("s")
    expect(page.locator("body")).to_contain_text("a deadline of 10 min")
    page.get_by_label("Unit").select_option("ms")
    choose(page, table)
    expect(answer(page)).to_contain_text("helps")
    expect(page.get_by_label("Column")).to_have_value("b")
    expect(page.get_by_label("Unit")).to_have_value("ms")
    type_into(page, "Timeout, ms", "700")
    expect(page.locator("body")).to_contain_text("a deadline of 700 ms")

    choose(page, TOP / "examples/shop.otlp.jsonl.gz")
    page.get_by_label("Service").select_option("checkout")
    answer(page)
    expect(page.locator("#figures")).to_contain_text("rest on guesses")

    with (repo.path / "huge.txt").open("wb") as huge:
        huge.truncate(129 << 20)
    choose(page, repo.path / "huge.txt")
    expect(alert).to_have_text("huge.txt is too large: the lab takes files of up to 128 MiB.")


def test_the_page_advises_as_the_command_does_and_shows_what_it_read(repo, page):
    dice, k6 = random.Random(1), repo.path / "k6.csv"
    times = [dice.lognormvariate(3.9, 0.15) * dice.choice([1] * 32 + [9]) for _ in range(4000)]
    rows = [f"http_req_duration,1700000000,{ms:.3f},true,200\n" for ms in times]
    k6.write_text("metric_name,timestamp,metric_value,expected_response,status\n" + "".join(rows))
    choose(page, k6)
    median = f"{sorted(times)[1999]:.3g} ms"
    expect(page.locator("#read")).to_contain_text(
        f"4000 latencies, starting with {times[0]:.3g} ms"
    )
    expect(page.locator("#read")).to_contain_text("metric_value")
    expect(page.locator("#read")).to_contain_text(f"median is {median}")
    expect(page.locator(".tile").first).to_contain_text("median")

    flags = ["--samples=k6.csv", "--rps=100", "--workers=32", "--json"]
    command = repo.json("lab", "compare", *flags)
    advised = {one["retry_correlation"]: one["hedge_ms"] for one in command["advice"]}
    assert advised[0] and advised[0] != advised[0.75]
    type_into(page, "Hedge delay, ms", "1")
    for correlation in (0.75, 0):
        type_into(page, "Retry correlation", str(correlation))
        refined(page)
        delay = page.locator("#best").get_attribute("data-delay")
        assert (delay and float(delay)) == advised[correlation]
    expect(page.locator("#own")).to_have_text(
        "Your own delay costs less, but it is over your limit."
    )
    assert page.locator("#assumptions li").all_inner_texts() == command["assumptions"]


def test_a_message_about_a_file_names_the_pages_controls(repo, page):
    tiny = repo.path / "tiny.txt"
    tiny.write_text("".join(f"0.0{n % 9 + 1}\n" for n in range(2000)))
    choose(page, tiny)
    expect(page.get_by_role("alert")).to_contain_text("choose its Unit")
    assert "--" not in page.get_by_role("alert").inner_text()


def test_no_short_run_shows_a_gain_where_the_hedge_harms(lab, page):
    page.get_by_role("button", name="Near saturation").click()
    expect(answer(page)).to_contain_text("harms")
    quick = page.evaluate("async () => (await post('figures', controls())).text()")
    page.evaluate("text => { halt({}); byId('figures').innerHTML = text }", quick)
    cost = page.locator("figure", has=page.locator("figcaption", has_text=re.compile("^Cost$")))
    plain = float(cost.locator("line.dashed").get_attribute("y1"))
    heights = [float(dot.get_attribute("cy")) for dot in cost.locator("circle").all()]
    assert heights and max(heights) <= plain
    expect(cost.locator(".legend")).to_contain_text("your delay: 50")


def test_a_gain_that_lengthens_other_requests_says_so(page):
    for label, text in [("Workers", "9"), ("Hedge delay, ms", "1"), ("Slow calls, %", "0.8")]:
        type_into(page, label, text)
    type_into(page, "Requests a second", "85")
    page.get_by_label("Arrivals").select_option("false")
    expect(answer(page)).to_contain_text("helps")
    expect(page.locator("#drawback")).to_contain_text("But p99 is 4")


@pytest.mark.parametrize("width", [390, 1280])
def test_no_control_moves_as_the_headline_changes(page, width):
    page.set_viewport_size({"width": width, "height": 800})
    place = "node => node.getBoundingClientRect().top + scrollY"
    slider = page.get_by_label("Workers, slider")
    short, before = answer(page).inner_text(), slider.evaluate(place)
    type_into(page, "Workers", "1")
    expect(answer(page)).to_contain_text("That is overload")
    assert len(answer(page).inner_text()) > len(short) and slider.evaluate(place) == before


def test_a_page_that_must_wait_for_others_says_so(page):
    answer(page)
    busy = {"status": 503, "body": "Waiting for the lab's other pages…"}
    page.route("**/figures", lambda route: route.fulfill(**busy))
    type_into(page, "Hedge delay, ms", "70")
    expect(page.get_by_role("status")).to_have_text(busy["body"])
    page.unroute("**/figures")
    expect(answer(page)).to_contain_text("helps")


def test_the_lab_refuses_another_name_a_form_and_a_taken_port(repo, lab):
    def status(method, path, **headers):
        connection = http.client.HTTPConnection("127.0.0.1", lab)
        with contextlib.closing(connection):
            connection.request(method, path, "{}" if method == "POST" else None, headers)
            return connection.getresponse().status

    names = [f"localhost:{lab}", "example.invalid", f"127.0.0.1.example.invalid:{lab}"]
    assert [status("GET", "/", Host=name) for name in names] == [200, 403, 403]
    assert status("POST", "/figures", **{"Content-Type": "text/plain"}) == 415
    assert status("POST", "/files/data", **{"Content-Type": "text/plain"}) == 415
    assert repo.run("tailbench", "lab", "--port", lab).returncode == 3
