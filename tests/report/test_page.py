"""The page, in a real browser."""

import stat
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

from tests.installed import installed
from tests.report.nights import Night, hostile_night, usual_night

GAP = "Disable SSH root login"


@pytest.fixture(scope="module")
def browser():
    chromium = installed("chromium", "apt-get install chromium")
    with sync_playwright() as playwright:
        # Playwright itself turns off the sandbox and the background networking.
        yield playwright.chromium.launch(executable_path=chromium, args=["--disable-gpu", "--disable-quic"])


@pytest.fixture
def visit(browser, cli):
    """Write the page and open it. It must fetch nothing and log nothing, a breach of its policy included."""
    contexts, complaints = [], []

    def open_page(*, strict=True, **options):
        assert cli("report", "html", out="page.html").code == 0
        address = Path("page.html").absolute().as_uri()
        contexts.append(browser.new_context(offline=True, **options))
        page = contexts[-1].new_page()
        if strict:
            for event in ("console", "pageerror", "dialog"):
                page.on(event, lambda happened: complaints.append(happened))
            page.on("request", lambda request: request.url == address or complaints.append(request))
        page.goto(address)
        return page

    yield open_page
    for context in contexts:
        context.close()
    assert complaints == []


def shown(page):
    return page.locator(".rule:visible .name code").all_inner_texts()


def test_the_gap_comes_first_with_its_attempts_side_by_side(visit):
    usual_night()
    page = visit()
    assert page.locator(".score").inner_text().split()[:3] == ["16%", "→", "33%"]
    assert page.locator(".lane rect").count() == 5
    first = page.locator(".rule").first
    assert GAP in first.inner_text() and "PermitRootLogin no" in first.locator(".wanted").inner_text()
    boxes = [card.bounding_box() for card in first.locator(".attempt").all()]
    assert (len({box["x"] for box in boxes}), len({box["y"] for box in boxes})) == (3, 1)


def test_search_and_folding_work_by_keyboard(visit):
    usual_night()
    page = visit()
    everything = shown(page)
    page.keyboard.type("/maxauthtries echo")
    assert shown(page) == ["ssh_password_tries"]
    assert page.locator("#found").inner_text() == f"1 of {len(everything)}"
    for key in ("Tab", "Tab", "Tab", "Enter"):
        page.keyboard.press(key)
    assert "MaxAuthTries" in page.locator(".attempt:visible").inner_text()
    page.keyboard.type("/no such thing")
    assert shown(page) == [] and page.locator("#nothing").is_visible()
    page.keyboard.press("Escape")
    assert shown(page) == everything


def test_filters_combine(visit):
    usual_night("one")
    Night("two").attempt("plain")
    page = visit()
    page.select_option("#mode", "passed")
    assert shown(page) == ["ssh_password_tries", "ssh_no_root_login"]
    page.select_option("#target", label="two")
    assert shown(page) == ["ssh_no_root_login"]
    page.select_option("#standing", "gap")
    assert shown(page) == []


def test_a_mark_on_the_timeline_opens_its_rule(visit):
    usual_night()
    page = visit()
    page.locator(".health_failure .lane rect").click()
    page.get_by_text("chmod 0600 /etc/crontab").wait_for(timeout=5000)
    assert page.locator(".rule:target code").inner_text() == "crontab_private"


def test_the_page_is_whole_without_javascript(visit):
    usual_night()
    page = visit(java_script_enabled=False)
    assert not page.locator("#search").is_visible()
    page.get_by_text("Limit SSH authentication tries").click()
    assert "MaxAuthTries" in page.locator(".fixed .attempt").inner_text()


def test_print_is_dark_on_white_and_gives_the_reason_for_each_open_rule(visit):
    usual_night()
    page = visit(color_scheme="dark")
    ink = "getComputedStyle(document.body).color"
    assert page.evaluate(ink) == "rgb(229, 231, 233)"
    assert "No worker has another fix" not in page.locator("body").inner_text()
    page.emulate_media(media="print")
    assert page.evaluate(ink) == "rgb(28, 31, 34)"
    assert "No worker has another fix" in page.locator("body").inner_text()
    assert not page.locator("#search").is_visible()


def test_hostile_text_stays_text_even_without_the_policy(visit):
    hostile_night()
    Night("other")
    page = visit(bypass_csp=True, viewport={"width": 360, "height": 640})
    assert page.title() == "Hardening report: 2 targets"
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    text = page.locator("body").inner_text()
    assert "<img src=x onerror=alert(1)>\"'\\x1b[2J\\u202e{{7*7}}" in text
    assert set("\x1b\u202e").isdisjoint(text)
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_the_policy_stops_any_other_script(visit):
    usual_night()
    page = visit(strict=False)
    page.evaluate("""() => {
        const script = document.createElement("script");
        script.textContent = "document.title = 'ran'";
        document.body.append(script);
    }""")
    assert page.title() == "Hardening report: web"


def test_secrets_in_a_script_are_masked(cli):
    Night().attempt("plain", script="usermod -p '$6$saltsalt$abcdefghijklmnop' root")
    page = cli("report", "html", out="-").out
    assert "usermod" in page and "abcdefghijklmnop" not in page


def test_the_file_is_private_and_never_replaces_the_history(cli):
    usual_night()
    cli("report", "html", out="page.html")
    assert stat.S_IMODE(Path("page.html").stat().st_mode) == 0o600
    assert "No such file" in cli("report", "html", out="missing/page.html").err
    assert "is an input" in cli("report", "html", out=".harness/history.db").err
    assert GAP in cli("report", "run").out
