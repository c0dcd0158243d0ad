"""Which changes have a rule scanned again, held against what oscap itself then says."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from harness.core.delta import Changed, Delta, FileDelta, FileRecord, FileType
from harness.oval.footprint import footprint_of
from tests.explain.content import all_of, field

CONF, DROP_IN = "/etc/gate.conf", "/etc/gate.d/1.conf"
LINES = ["open no", "open yes", "  OPEN no", "# open yes", "colour red", "Match all", "", "näme x"]
PATTERNS = [r"^\s*open (\w+)$", r"(?i)^[ \t]*open no", r"(?s)\A(?:(?!^Match).)*^open (\w+)", r"^open \N+\n\Z"]
texts = st.lists(st.sampled_from(LINES), max_size=4).map(lambda lines: "".join(f"{x}\n" for x in lines))


def record(text, mode=0o644):
    return None if text is None else FileRecord(FileType.FILE, mode, 0, 0, data=text.encode())


def delta(before, after):
    paths = [path for path in {*before, *after} if before.get(path) != after.get(path)]
    files = [FileDelta(path, record(before.get(path)), record(after.get(path))) for path in paths]
    return Delta(Changed(paths), files)


def footprint(content, criteria, files):
    scan = content.scan(criteria, files)
    return scan.rule.result, footprint_of(scan.results, scan.rule)


@settings(max_examples=25, suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.sampled_from(PATTERNS), texts, st.sampled_from([CONF, DROP_IN]), st.data())
def test_a_rule_that_is_not_disturbed_keeps_its_result(content, pattern, text, path, data):
    lines = text.splitlines(keepends=True)
    lines.insert(data.draw(st.integers(0, len(lines))), data.draw(st.sampled_from(LINES)) + "\n")
    before, after = {CONF: text}, {CONF: text, path: "".join(lines)}
    test = content.line_test(r"^/etc/gate\.(conf|d/.*)$", pattern, exists="only_one_exists")
    result, reach = footprint(content, test, before)
    assert reach.is_affected_by(delta(before, after)) or content.scan(test, after).rule.result == result


@pytest.mark.parametrize(
    ("after", "disturbed"),
    [
        ({CONF: "open no\ncolour red\n"}, False),
        ({CONF: "open no\n", DROP_IN: "colour red\n"}, False),
        ({CONF: "open yes\n"}, True),
        ({CONF: "open no\n", DROP_IN: "open no\n"}, True),
        ({}, True),
    ],
)
def test_another_rules_line_in_the_same_file_disturbs_no_search(content, after, disturbed):
    before = {CONF: "open no\n"}
    _, reach = footprint(
        content, content.line_test(r"^/etc/gate\.(conf|d/.*)$", r"^\s*open (\w+)\s*$"), before
    )
    assert reach.is_affected_by(delta(before, after)) is disturbed


def test_a_file_with_no_copy_disturbs_a_search_and_a_new_mode_only_a_test_of_the_file(content):
    _, search = footprint(content, content.line_test(CONF, "^open no$"), {CONF: "open no\n"})
    _, both = footprint(content, all_of(content.line_test(CONF, "x"), content.file_test(CONF)), {CONF: ""})
    new_mode = Delta(Changed([CONF]), [FileDelta(CONF, record("a"), record("a", 0o600))])
    large = FileRecord(FileType.FILE, 0o644, 0, 0, size=1 << 20)
    assert (search.is_affected_by(new_mode), both.is_affected_by(new_mode)) == (False, True)
    assert search.is_affected_by(Delta(Changed([CONF]), [FileDelta(CONF, record("a"), large)]))


def test_a_sysctl_is_disturbed_by_its_own_key_alone(content):
    test = content.test("sysctl", content.object("sysctl", field("name", "kernel.sysrq")))
    _, reach = footprint(content, test, {})
    assert reach.is_affected_by(Delta(sysctls={"kernel.sysrq": ("1", "0")}))
    assert not reach.is_affected_by(
        Delta(Changed(["/etc/sysctl.conf"]), sysctls={"vm.swappiness": ("1", "0")})
    )
