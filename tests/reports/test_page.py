"""The page, in a real browser."""

import stat
from pathlib import Path
from xml.sax.saxutils import escape

import pytest
from playwright.sync_api import sync_playwright

from tests.installed import installed
from tests.reports.nights import HOSTILE, Night, hostile_night, usual_night
from tests.scans.scanning import Site, deselect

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
    assert page.locator(".score").inner_text().split()[:3] == ["14%", "→", "28%"]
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


def test_drift_leads_the_page_of_a_scanned_host_and_its_tailoring_is_in_the_headline(cli, visit):
    site = Site()
    first = site.scan(1)
    site.sshd_config.write_text("PermitRootLogin yes\nMaxAuthTries 4\nLogLevel VERBOSE\n")
    cli("import", first, site.scan(2, tailoring=deselect("crontab_private")))
    page = visit()
    drifted = page.locator(".rule").first
    assert drifted.bounding_box()["y"] < page.locator(".score").bounding_box()["y"]
    for words in (GAP, "high", "CIS 5.1.20", "The host changed.", "PermitRootLogin yes"):
        assert words in drifted.inner_text()
    assert "Tailored, 1 rule left out" in page.locator(".score").inner_text()
    earlier, later = (dot.bounding_box() for dot in page.locator(".chart circle").all())
    assert earlier["x"] < later["x"] and earlier["y"] < later["y"]
    assert page.locator(".chart .break").get_attribute("d")
    page.fill("#search", "SV-900001")
    assert shown(page) == ["ssh_no_root_login"] * 2


def test_a_fleet_of_scans_has_a_table_of_rules_by_targets_and_lists_each_rule_once(cli, visit):
    one, two = Site("one"), Site("two")
    earlier = two.scan(1)
    one.crontab.chmod(0o644)
    two.crontab.chmod(0o666)
    cli("import", one.scan(2), earlier, two.scan(2))
    page = visit()
    cells = page.locator("#matrix tr", has_text="crontab_private").locator("td[class]").all()
    for cell in cells:
        cell.hover()
    assert [cell.get_attribute("title") for cell in cells] == ["one: fails", "two: drifted"]

    page.fill("#search", "crontab_private")
    assert page.locator("#matrix tbody tr:visible").count() == 1
    page.locator("#matrix tbody a:visible").click()
    entry = page.locator("#open .rule[open]")
    assert "0644" in entry.inner_text() and "0666" in entry.inner_text()
    page.select_option("#target", label="one")
    assert shown(page) == ["crontab_private"]
    assert "0644" in entry.inner_text() and "0666" not in entry.inner_text()
    page.keyboard.press("Escape")
    page.select_option("#severity", "medium")
    assert shown(page) == ["crontab_private"] * 2


def test_hostile_text_in_scans_stays_text(cli, visit):
    text = HOSTILE.replace("\x1b", "\x9b")  # XML cannot hold the first.
    in_xml = escape(text, {'"': "&quot;"})
    site = Site()
    for old in ("Disable SSH root login", "5.1.20"):
        site.edit_content(old, in_xml)
    scans = [site.scan(1)]
    site.sshd_config.write_text(f"PermitRootLogin {text}\npassword=Leak-me-1\n")
    scans.append(site.scan(2, tailoring=deselect("crontab_private")))
    for day, scan in enumerate(scans):
        hostile = (
            scan.read_text()
            .replace("web01", in_xml)
            .replace('version="1.0" test', f'version="{day}{in_xml}" test')
        )
        for old in ("crontab_private", "ssh_password_tries", "profile_server", "profile_site"):
            hostile = hostile.replace(f'{old}"', f'{old}{in_xml}"')
        scan.write_text(hostile.replace('severity="medium"', f'severity="{in_xml}"'))
    printed = cli("import", *scans).out
    cli("import", scans[1], target="other")

    page = visit(bypass_csp=True, viewport={"width": 360, "height": 640})
    assert (page.locator("script").count(), page.locator("img").count()) == (1, 0)
    assert page.locator("[onerror]").count() == 0
    assert page.evaluate("document.documentElement.scrollWidth") == 360
    texts = [page.content(), printed]
    for command in ("run", "drift", "changes"):
        texts += [cli("report", command).out, cli("report", command, "--json").out]
    assert "<img src=x onerror=alert(1)>" in page.locator("#drift").inner_text()
    assert set("\x9b\u202e").isdisjoint("".join(texts))
    assert "Leak" not in "".join(texts)


def test_a_control_leads_to_the_rule_that_holds_it_up(visit, cli):
    site = Site()
    site.cite("ssh_no_root_login", "AC-6(2)", "CM-6")
    site.cite("crontab_private", "CM-6(a)")
    site.crontab.chmod(0o644)
    cli("import", site.scan(1))
    page = visit(viewport={"width": 380, "height": 800})
    nist, cis = page.locator(".controls summary").all()
    assert (nist.inner_text(), cis.inner_text()) == ("NIST SP 800-53 1 not met 1 met", "CIS Benchmark 1 met")
    nist.click()
    assert page.locator(".controls .status:visible").all_inner_texts() == ["Met", "Not met"]
    assert page.evaluate("document.documentElement.scrollWidth <= innerWidth")
    page.locator(".controls a").click()
    page.locator(".rule:target .wanted").wait_for(timeout=5000)
    assert page.locator(".rule:target .name code").inner_text() == "crontab_private"
