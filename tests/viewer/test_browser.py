"""The viewer in a browser: as a shared file, and served from SQLite. test_server.py covers PostgreSQL too."""

import os
import shutil
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest
from stories import MONDAY, checked, earlier, entry, review, run, save, save_all, step, support
from viewing import running, serving

from memagent import Store
from memagent.memory.history import SHADOW, History
from memagent.memory.reminder import Reminder
from memagent.run import Run, Turn
from memagent.viewer import page

MARKUP = (
    "</script><!--<script>document.title='ran'</script><img src=x onerror=\"document.title='ran'\">$script"
)
FIREFOX = os.environ.get("MEMAGENT_TEST_BROWSER") == "firefox"  # that needs Playwright 1.58
DESK, PHONE, PHONE_ON_ITS_SIDE = (1200, 800), (390, 760), (720, 340)


@pytest.fixture(scope="module")
def only_tab():
    """One for all the tests: opening a tab takes longer than most of them."""
    missing = pytest.fail if os.environ.get("MEMAGENT_TEST_BROWSER") else pytest.skip
    names = ("firefox-esr", "firefox") if FIREFOX else ("chromium", "chromium-browser")
    if not (program := next(filter(None, map(shutil.which, names)), None)):
        missing(f"there is no {names[0]} on the PATH")
    try:
        from playwright.sync_api import sync_playwright
    except ImportError:
        missing("playwright is not installed")
    with sync_playwright() as playwright:
        browser = (
            playwright.firefox.launch(executable_path=program, channel="moz-firefox")
            if FIREFOX
            else playwright.chromium.launch(executable_path=program, args=["--disable-gpu", "--disable-quic"])
        )
        tab = browser.new_page()
        tab.set_default_timeout(20_000)
        yield tab


@pytest.fixture
def tab(only_tab):
    """Any error in the page, a breach of its policy included, fails the test. A refused request is none."""
    tab, errors = only_tab, []
    resize(tab, DESK)
    tab.emulate_media(color_scheme="light")
    listeners = {
        "pageerror": lambda error: errors.append(str(error)),
        "console": lambda it: "Failed to load resource" in it.text or errors.append(it.text),
    }
    for event, listener in listeners.items():
        tab.on(event, listener)
    yield tab
    for event, listener in listeners.items():
        tab.remove_listener(event, listener)
    assert errors == []


@pytest.fixture
def store():
    return "store.db"


@pytest.fixture
def show(tab):
    def open_file(*histories, at="", **more):
        Path("runs.html").write_text(page(histories, **more), encoding="utf-8")
        tab.goto(Path("runs.html").resolve().as_uri() + at)
        tab.wait_for_selector(".open, #notice:not(:empty)")

    return open_file


@pytest.fixture
def serve(tab):
    """Opens the address that the command prints."""
    with ExitStack() as servers:

        def open_page(location, limit=50, **place):
            server = servers.enter_context(serving(location, limit))
            tab.goto(server.address(**place))
            tab.wait_for_selector("#page main, #notice:not(:empty)")
            return server

        yield open_page
        tab.goto("about:blank")


def resize(tab, size):
    if tab.viewport_size != (wanted := dict(zip(("width", "height"), size, strict=True))):
        tab.set_viewport_size(wanted)


def texts(tab, selector):
    return tab.locator(selector).all_text_contents()


def comes_to_show(tab, selector, expected):
    from playwright.sync_api import expect

    expect(tab.locator(selector)).to_have_text(expected, timeout=20_000)


def chosen(tab):
    return int(tab.get_attribute(".open", "data-step"))


def in_sight(tab, selector):
    on_top = """element => {
        const { x, y } = element.getClientRects()[0];
        return element.contains(document.elementFromPoint(x + 2, y + 4));
    }"""
    return tab.eval_on_selector(selector, on_top)


def many_saves():
    """A step whose reminder comes after 29 saves, and after 40 other steps."""
    saved = [entry(f"k{n}", f"Fact {n}", f"fact {n}.", "tool", n + 1) for n in range(29)]
    steps = [step(f"make {n}", f"fact {n}.") for n in range(45)]
    done = review(41, *saved, reminder=Reminder("Mind fact 3.", (saved[3],)), silence=SHADOW)
    return run("many", steps, [done])


def test_the_timeline_shows_reminders_where_they_went_out_and_every_reason_for_silence(tab, show):
    show(support())
    assert texts(tab, "[data-step='3'] .reminder .said") == ["The tiers differ."]
    assert texts(tab, "[data-step='5'] .reminder .said") == ["Mia sits on the aisle."]
    assert texts(tab, "[data-step='1'] .silent .text") == [
        "the memory agent saw nothing that needed recalling"
    ]
    assert texts(tab, ".would-be .said") == ["Now Silver."]
    assert texts(tab, ".row.fault .text") == ["memory answered 500: request 17 failed"]
    assert texts(tab, ".row.failure .text") == ["Error: no seats"]
    assert texts(tab, ".refused .text") == ["remind: no keys"]
    assert texts(tab, "#totals div")[:5] == [
        "steps5",
        "reviews5",
        "reminders2",
        "would-be reminders1",
        "faults1",
    ]


def test_a_record_that_does_not_say_its_cause_is_given_none(tab, show):
    history = checked()
    show(replace(history, reviews=[replace(history.reviews[1], cause="", draft=None)]))
    assert texts(tab, ".why") == ["its cause was not recorded · cites push@main"]


def test_a_link_opens_the_bank_of_that_step_with_conflicts_and_versions(tab, show):
    show(earlier(), support(), at="#run=support&step=2")
    assert texts(tab, ".conflict .version p") == ["Gold v1", "Regular v2"]
    tab.click("[data-step='4']")
    assert texts(tab, ".conflict > .version p") == ["Gold v1", "Silver v3"]
    tab.click("summary")
    assert tab.text_content("details .version p") == "Regular v2"
    tab.keyboard.press("G")
    assert texts(tab, "#bank h3") == ["deleted 1", "recalled from the scope 1"]
    tab.locator("#scrub").fill("0")
    assert texts(tab, "#bank") == ["The bank is empty."]


def test_an_entry_leads_to_its_quote_whatever_the_white_space_and_back_returns(tab, show):
    show(support(), at="#run=support&step=3")
    tab.click("#bank .quote:has-text('regular')")
    assert chosen(tab) == 1
    assert texts(tab, "mark") == ["tier:\n\tregular"]
    tab.go_back()
    tab.wait_for_selector(".open[data-step='3']")


@pytest.mark.parametrize("size", [DESK, PHONE])
def test_back_after_a_quote_keeps_the_place_in_the_bank(tab, show, size):
    resize(tab, size)
    show(many_saves(), at="#run=many&step=41")
    tab.keyboard.press("b")
    quote = "#bank .quote:has-text('fact 25.')"
    tab.click(quote)
    assert in_sight(tab, "mark")
    tab.go_back()
    tab.wait_for_selector(".open[data-step='41']", state="attached")
    assert in_sight(tab, quote)
    assert "fact 25." in tab.text_content(":focus")


def test_a_quote_from_another_run_opens_that_run(tab, show):
    show(support(), earlier(), at="#run=support&step=5")
    tab.click(".reminder .quote")
    assert tab.text_content("mark") == "an aisle seat"
    assert tab.url.endswith("#run=earlier&step=0")


def test_a_run_that_is_not_in_the_file_is_named(tab, show):
    show(support(), at="#run=support&step=5")
    tab.click(".reminder .quote")
    assert tab.text_content("#notice") == "Run earlier is not in this file."
    assert chosen(tab) == 5


def test_keys_reach_steps_reminders_search_the_bank_and_other_runs(tab, show):
    show(support(), earlier())
    for key, number in [("j", 1), ("ArrowDown", 2), ("n", 3), ("n", 4), ("p", 3), ("b", 3), ("Enter", 0)]:
        tab.keyboard.press(key)
        assert chosen(tab) == number, key
    assert texts(tab, "mark") == ["I am a Gold member"]
    tab.keyboard.type("/booked\n")
    assert chosen(tab) == 4
    assert tab.locator(".step:visible").count() == 1
    tab.keyboard.press("Escape")
    tab.keyboard.press("]")
    assert tab.text_content("h1") == "I always want an aisle seat."


@pytest.mark.parametrize("size", [DESK, PHONE, PHONE_ON_ITS_SIDE])
def test_n_brings_a_would_be_reminder_into_sight_past_29_saves(tab, show, size):
    resize(tab, size)
    show(many_saves())
    tab.keyboard.press("n")
    assert in_sight(tab, ".open .said")
    assert texts(tab, "#runs span")[0] == "45 steps · 1 would-be"


@pytest.mark.parametrize("size", [DESK, PHONE_ON_ITS_SIDE])
def test_a_search_marks_counts_and_shows_each_hit_in_a_long_output(tab, show, size):
    resize(tab, size)
    output = ("filler\n" * 300 + "Traceback (last):\n    KeyError: 'a.b'\n") * 3
    show(run("long", [step("make", output), step("ls")] * 3))
    tab.keyboard.press("/")
    tab.keyboard.insert_text("traceback (last):\nKeyError")
    for key, place, number in [("Enter", 2, 1), ("Enter", 3, 1), ("Enter", 4, 3), ("Shift+Enter", 3, 1)]:
        tab.keyboard.press(key)
        assert tab.text_content("#matches") == f"{place} of 9"
        assert chosen(tab) == number
        assert in_sight(tab, "mark.current")
    assert tab.text_content("mark.current") == "Traceback (last):\n    KeyError"
    tab.fill("#search", "Traceback (last):KeyError")
    assert tab.text_content("#matches") == "1 of 9"
    tab.fill("#search", "a.c")
    assert tab.text_content("#matches") == "No match"


def test_a_hit_among_folded_saves_is_unfolded(tab, show):
    show(many_saves())
    tab.keyboard.type("/k27")
    assert in_sight(tab, "mark.current")


def test_a_low_window_gives_most_of_its_height_to_the_steps(tab, show):
    resize(tab, PHONE_ON_ITS_SIDE)
    show(many_saves())
    below_the_search = "bar => innerHeight - bar.getBoundingClientRect().bottom"
    assert tab.eval_on_selector("#find", below_the_search) > 170
    tab.keyboard.press("G")
    assert tab.eval_on_selector("#find", below_the_search) > 250
    assert in_sight(tab, ".open .head")


def test_the_charts_read_out_cost_and_waiting_and_lead_to_a_step(tab, show):
    show(support())
    tab.click(".waiting svg")
    assert chosen(tab) == 3
    assert texts(tab, ".reading")[:2] == ["$0.0300 by step 3", "3.0 s at step 3"]


@pytest.mark.skipif(FIREFOX, reason="Playwright cannot change the system's theme there")
def test_the_theme_follows_the_system_until_it_is_switched(tab, show):
    show(earlier())
    paper = "getComputedStyle(document.body).backgroundColor"
    light = tab.evaluate(paper)
    tab.emulate_media(color_scheme="dark")
    assert tab.evaluate(paper) != light
    tab.keyboard.press("t")
    assert tab.evaluate(paper) == light
    tab.evaluate("localStorage.clear()")


def test_run_text_stays_text_and_nothing_is_loaded(tab, show):
    saved = entry(MARKUP, MARKUP, MARKUP, "tool", 1)
    done = review(2, saved, reminder=Reminder(MARKUP, (saved,)), sent_before=2, model=MARKUP, fault=MARKUP)
    marked = Run(
        MARKUP, (Turn("user", MARKUP),), [step(MARKUP, MARKUP + "\ud800")], name=MARKUP, scope=MARKUP
    )
    requests = []
    tab.on("request", lambda request: requests.append(request.url))
    show(History(marked, [done]), heading=MARKUP)
    tab.keyboard.press("G")
    tab.click("#bank .quote")
    assert texts(tab, "#heading, h1, mark") == [MARKUP] * 3
    assert tab.locator("img").count() == 0
    assert tab.title() == f"{MARKUP} · memagent"
    assert set(requests) <= {Path("runs.html").resolve().as_uri()}
    assert tab.get_attribute("meta[http-equiv]", "content").startswith(
        "default-src 'none'; script-src 'sha256-"
    )


def test_a_run_of_a_thousand_steps_draws_one_step_in_full(tab, show):
    steps = [step(f"make {n}", "filler\n" * 200 + f"result {n}.") for n in range(1, 1001)]
    reviews = [
        review(n + 1, entry(f"k{n % 300}", f"is {n}", f"result {n}.", "tool", n)) for n in range(1, 1001)
    ]
    show(run("long", steps, reviews), at="#run=long&step=900")
    assert tab.locator("pre").count() == 2
    assert tab.locator("article").count() == 300
    tab.click("#bank .quote:has-text('result 650.')")
    assert chosen(tab) == 650
    assert in_sight(tab, "mark")


def test_a_file_with_no_runs_says_so(tab, show):
    show()
    assert tab.text_content("#notice") == "There are no runs yet."


def test_a_file_has_its_heading_and_way_back_and_no_way_to_change_anything(tab, show):
    show(earlier(), at="#page=scope&scope=mia", heading="task 7, none: failed", back="../report.html")
    assert texts(tab, "#heading > *") == ["Back to the report", "task 7, none: failed"]
    assert tab.get_attribute("#heading a", "href") == "../report.html"
    assert texts(tab, "#tabs a") == ["Runs"]
    assert "connect-src 'none'" in tab.get_attribute("meta[http-equiv]", "content")


def test_runs_from_one_folder_have_names_that_differ(tab, show):
    show(*(run(f"r{n}", name=f"/data/{'a-long-folder/' * 9}{n}/log.json") for n in range(2)))
    assert texts(tab, "#runs b") == ["…/0/log.json", "…/1/log.json"]


def test_each_figure_of_the_first_page_leads_to_its_runs(tab, serve, store):
    save_all(store)
    serve(store)
    assert texts(tab, "#figures b") == ["4", "3", "1", "1", "3", "$0.0800", "58.0 s"]
    for figure, runs in {
        "#figures a:has-text('would-be')": ["support"],
        "#figures a:has-text('stopped')": ["checked"],
        "#figures a:has-text('waited')": ["troubled", "support", "checked", "earlier"],
        "#recalled a:has-text('push@main')": ["checked"],
        "#silences a:has-text('repeats')": ["troubled"],
        "#faults a:text-is('memory answered 500')": ["support", "troubled"],
        "#by-scope tr:has-text('No scope') [data-label=runs] a": ["troubled"],
        "#trends figure:first-child a:nth-child(2)": ["troubled", "checked"],
    }.items():
        tab.click(figure)
        comes_to_show(tab, "#rows .name .dim", runs)
        tab.go_back()


def test_the_filters_and_keys_narrow_the_list_and_open_a_run(tab, serve):
    save_all("store.db")
    serve("store.db")
    tab.keyboard.press("r")
    tab.select_option("#page.runs [name=scope]", "=mia")
    comes_to_show(tab, "#rows .name .dim", ["support", "earlier"])
    for key in ("j", "j", "Enter"):
        tab.keyboard.press(key)
    comes_to_show(tab, "#page.run h1", "I always want an aisle seat.")
    tab.select_option("#only", "change")
    tab.reload()
    comes_to_show(tab, "#matches", "1 step")
    assert tab.locator("#runs a").count() == 2


def test_every_one_of_206_runs_can_be_reached(tab, serve, store):
    save(store, *(run(f"r{n}", name=f"name {n}", started=MONDAY + n) for n in range(206)))
    serve(store, limit=200, run="name 0")
    assert tab.text_content("h1") == "name 0"
    tab.click("text=More runs")
    comes_to_show(tab, "#rows .name a", [f"name {n}" for n in range(5, -1, -1)])


def test_each_step_says_why_and_a_stopped_draft_stands_beside_its_reply(tab, serve, store):
    save(store, checked())
    serve(store, run="checked", step="1")
    assert texts(tab, ".silent .text") == [
        "code found no broken ban, skipped check, false claim, loop or lost requirement",
        "this reply can be undone and tripped no cue, so it was not held",
    ]
    tab.keyboard.press("n")
    assert texts(tab, ".why") == ["set off by the agent's draft · cites push@main"]
    assert texts(tab, ".pair pre") == ["bash(git push -f)", "bash(git pull --rebase)"]
    assert tab.locator(".draft").bounding_box()["y"] == tab.locator(".reply").bounding_box()["y"]


def test_a_scope_shows_its_entries_and_can_be_searched(tab, serve, store):
    save_all(store)
    Store(store).set("mia", "meal", "Vegetarian")
    serve(store, page="scopes")
    tab.click("#rows a:text-is('mia')")
    comes_to_show(tab, "article code", ["meal", "seat"])
    assert texts(tab, ".beside :first-child") == ["never recalled", "recalled 1 time"]
    assert texts(tab, ".quote")[0] == "set by the operator · just now"
    assert texts(tab, ".where")[0].startswith("user · at the start · run earlier · ")
    tab.keyboard.type("/veget")
    comes_to_show(tab, "article p mark", ["Veget"])
    assert texts(tab, "#found, article code") == ["1 found: 1 entry and 0 passages of steps.", "meal"]
    tab.fill("#search", "bags")
    tab.click("article:has(.passage:has-text('bags: 2')) a")
    tab.wait_for_selector(".open[data-step='1'] mark")


def test_an_entry_can_be_added_corrected_and_forgotten(tab, serve, store):
    save_all(store)
    serve(store, page="scope", scope="mia")
    assert "token" not in tab.url
    tab.keyboard.type("ameal")
    tab.fill("textarea", MARKUP)
    tab.keyboard.press("Control+Enter")
    comes_to_show(tab, "article p", [f"{MARKUP} v1", "Aisle v1"])
    tab.click("article:has-text('seat') .correct")
    tab.fill("textarea", " ")
    tab.click("text=Save")
    comes_to_show(tab, "#edit .problem", "An entry needs some text to remember.")
    tab.fill("textarea", "Window")
    for _ in range(3):
        tab.keyboard.press("Escape")
    tab.click("#edit [type=submit]")
    comes_to_show(tab, "article:has-text('seat') p", ["Window v2", "Aisle v1"])
    assert [(it["content"], it["source"]) for it in Store(store).entries("mia")][-1] == ("Window", "operator")
    tab.keyboard.type("jx")
    comes_to_show(tab, "#to-forget li", ["seat Aisle", "seat Window"])
    tab.click("#forget .danger")
    comes_to_show(tab, "article code", ["meal"])
    assert tab.text_content("#done").startswith("Erased 2 versions of seat, and its words from ")
    assert Store(store).history("mia", "seat") == []


def test_adding_an_entry_first_shows_those_that_it_ends_and_a_mistyped_scope_is_named(tab, serve, store):
    Store(store).set("mia", "address@home", "Birch Way")
    serve(store, page="scope", scope="miaa")
    comes_to_show(tab, "#found", "The store has no scope named “miaa”. Did you mean mia?")
    tab.keyboard.press("s")
    tab.click("#page.scopes #add")
    save_at_once = """form => {
        [form.scope.value, form.key.value, form.content.value] = ["mia ", "address", "Elm Road"];
        form.requestSubmit();
    }"""
    tab.eval_on_selector("#edit form", save_at_once)
    comes_to_show(tab, "#edit .problem", "Nothing is saved yet. Read what will end, then save again.")
    assert texts(tab, "#to-end li") == ["address@home Birch Way"]
    tab.click("#edit [type=submit]")
    comes_to_show(tab, "article > .version p", ["Elm Road v1"])
    assert Store(store).scopes() == ["mia"]


def test_reminders_are_marked_by_one_key_across_the_selected_runs(tab, serve, show, store, stored):
    def arrives_at(place):
        tab.wait_for_url(f"**/#{place}&scope=mia")
        tab.wait_for_selector("#good:enabled")

    whole = support()
    older = run("older", whole.run.steps, [replace(whole.reviews[3], id="older")], scope="mia")
    save(store, whole, older, checked())
    serve(store, scope="mia")
    tab.click("text=Mark 4 reminders")
    arrives_at("run=support&step=3")
    burst = """keys => [...keys].forEach(key => {
        document.body.dispatchEvent(new KeyboardEvent("keydown", { key, bubbles: true }));
    })"""
    tab.evaluate(burst, "yxxy")
    arrives_at("run=support&step=4")
    assert tab.text_content("#marked") == "Marked good. 3 reminders left to mark in the selected runs."
    tab.keyboard.press("y")
    arrives_at("run=support&step=5")
    tab.keyboard.press("u")
    arrives_at("run=support&step=4")
    tab.keyboard.press("c")
    tab.keyboard.insert_text(MARKUP)
    tab.keyboard.press("Enter")
    comes_to_show(tab, ".open .feedback", f"marked good {MARKUP}")
    tab.click("#bad")
    arrives_at("run=support&step=5")
    tab.keyboard.press("y")
    arrives_at("run=older&step=4")
    tab.keyboard.press("y")
    comes_to_show(
        tab, "#marked", "Marked good. No unmarked reminder is left in the selected runs. See the figures"
    )
    tab.click("text=See the figures")
    comes_to_show(tab, "#marks .headline", "75% are good; 95% interval 30% to 95%")
    assert texts(tab, "#bad-entries code") == ["tier"]

    show(stored(store)[-1], at="#run=support&step=3")
    assert texts(tab, ".feedback") == ["marked good ", f"marked bad {MARKUP}", "marked good "]
    assert not tab.is_visible("#marking")


def test_the_first_page_gives_the_gain_and_a_run_its_side_and_outcome(tab, serve, store):
    stop = replace(checked().reviews[1], before_step=1, sent_before=1, reaction="insisted")
    save(store, run("r0", [step("git push -f")], [stop], held_out=False))
    save(store, *(run(f"r{n}", held_out=n >= 10) for n in range(1, 21)))
    for n in range(20):
        Store(store).set_outcome(f"r{n}", n < 9 or n == 19)
    serve(store)
    assert texts(tab, "#gain .headline") == ["+80.0 points in pass rate; 95% interval +36.8 to +96.5"]
    assert tab.text_content(".verdict").startswith("Memory helped")
    assert texts(tab, ".side .dim") == [
        "9 of 10 runs passed · 0 with no outcome",
        "1 of 10 runs passed · 1 with no outcome",
    ]
    assert texts(tab, "#bill .headline") == ["$0.4762 per 1,000 runs"]
    tab.click("text=It changed course 0 times and insisted 1 time.")
    tab.click("#rows .name a")
    tab.click("[data-step='1']")
    assert texts(tab, "#totals div")[-2:] == ["holdoutwith memory", "outcomepassed"]
    assert texts(tab, ".draft .dim") == ["the stopped draft; the agent insisted, and replied the same"]


def test_a_page_opened_without_the_token_is_told_where_to_get_it(tab):
    save_all("store.db")
    with serving("store.db") as server:
        tab.goto(server.url + "#page=scope&scope=mia")
        comes_to_show(tab, "#notice", "Open the address that `memagent view` printed at its start.")
        assert "Aisle" not in tab.content()
        tab.goto("about:blank")


def test_a_correction_is_saved_across_a_restart_and_the_token_is_never_sent(tab):
    save_all("store.db")
    with serving("store.db", port=None) as server:
        tab.goto(server.address(page="scope", scope="mia"))
        tab.wait_for_selector(".correct")
        tab.reload()
        tab.click(".correct")
        tab.fill("textarea", "Window")
    tab.click("text=Save")
    comes_to_show(tab, "#edit .problem", "The server does not answer. Start `memagent view` again.")
    with serving("store.db", port=None):
        with tab.expect_request("**/set") as sent:
            tab.click("text=Save")
        comes_to_show(tab, "article p", ["Window v2", "Aisle v1"])
        assert server.token not in str(sent.value.headers) + tab.evaluate("JSON.stringify(localStorage)")
        tab.goto("about:blank")


def test_another_sites_page_can_change_nothing_even_with_the_token(tab, serve, store):
    save_all(store)
    server = serve(store)
    Path("index.html").write_text("<title>Another site</title>")
    attempt = """([url, token]) => Promise.allSettled(["cors", "no-cors"].map((mode) => fetch(url, {
        method: "POST", mode, headers: { "Memagent-Token": token }, body: '{"scope": "mia", "key": "seat"}',
    })))"""
    with running(
        ThreadingHTTPServer(("127.0.0.1", 0), partial(SimpleHTTPRequestHandler, directory="."))
    ) as site:
        other = tab.context.browser.new_page()
        other.goto(f"http://localhost:{site.server_port}/")
        other.evaluate(attempt, [server.url + "forget", server.token])
        other.close()
    assert len(Store(store).entries("mia")) == 1
    tab.evaluate(attempt, [server.url + "forget", server.token])
    assert Store(store).entries("mia") == []


def test_the_page_opens_before_there_is_a_run_and_shows_the_first(tab, serve, store):
    serve(store)
    assert tab.text_content("#empty").startswith("There is no store")
    save(store, earlier())
    comes_to_show(tab, "#figures a:first-child b", "1")


def test_new_steps_and_runs_appear_and_the_reader_keeps_their_place(tab, serve, store):
    whole = support()
    save(store, replace(whole, run=replace(whole.run, steps=whole.run.steps[:2]), reviews=whole.reviews[:2]))
    serve(store, run="support", step="1")
    tab.eval_on_selector(".open", "item => { window.before = item }")
    save(store, whole, earlier())
    comes_to_show(tab, ".head .label", ["task", *(f"step {n}" for n in range(1, 6)), "end"])
    comes_to_show(tab, "#runs b", ["Hello, I am a Gold member.", "I always want an aisle seat."])
    assert tab.eval_on_selector(".open", "item => item === window.before")


def test_erased_text_leaves_the_page(tab, serve, store):
    save_all(store)
    serve(store, run="earlier", step="2")
    assert "an aisle seat" in tab.content()
    Store(store).forget("mia", "seat")
    comes_to_show(tab, "h1", "I always want [forgotten].")
    comes_to_show(tab, "#runs a:last-child b", "I always want [forgotten].")
    assert "an aisle seat" not in tab.content()
    Store(store).erase_run("earlier")
    comes_to_show(tab, "#notice", "The store has no run earlier. It may have been erased.")
    assert "I always want" not in tab.content()


def test_no_page_is_wider_than_a_phone(tab, serve):
    save(
        "store.db", support(), replace(earlier(), run=replace(earlier().run, name="n" * 300, scope="s" * 99))
    )
    resize(tab, PHONE)
    serve("store.db")
    too_wide = "all => all.filter((it) => it.scrollWidth > it.clientWidth).map((it) => it.id)"
    for name, fields in {
        "overview": "",
        "runs": "",
        "scopes": "",
        "scope": "scope=" + "s" * 99,
        "run": "run=earlier",
    }.items():
        tab.evaluate("hash => { location.hash = hash }", f"page={name}&{fields}")
        tab.wait_for_selector(f"#page.{name}")
        assert tab.eval_on_selector_all("html, .scrolls", too_wide) == [], name
