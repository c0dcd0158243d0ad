"""Requirements are typed and whole, where the explanation of the same scan is masked and cut."""

from pathlib import Path

import pytest

from harness.core.explanation import Subject
from harness.oval.requirements import (
    Absent,
    AttributeValue,
    ComputedValue,
    FileGroup,
    FileMode,
    FileOwner,
    LineAbsent,
    LineOnce,
    LinePresent,
    LineUnrecorded,
    LineValue,
    Present,
    Quantity,
    Scannable,
    SystemFact,
)
from harness.oval.ways import NotLoaded, ways_to_pass
from harness.scap.results import read_results
from harness.shell import changes_of
from tests.corpus import CORPUS, needs_corpus
from tests.explain.content import all_of, any_of, bits, field, matching, number, tag

CONF = "/etc/gate.conf"
TRIES = r"^tries (\d+)$"
HASH = "$6$abcdefgh$0123456789abcdefghijklmnopqrstuvwxyz"


def nearest(scan):
    return list(ways_to_pass(scan.results, scan.rule)[0])


def only(scan, kind):
    (requirement,) = nearest(scan)
    assert type(requirement) is kind
    return requirement


def captured(content, pattern):
    return tag("object_component", object_ref=content.lines(CONF, pattern), item_field="subexpression")


def variable_test(content, variable, state):
    return content.test("variable", content.object("variable", tag("var_ref", variable)), state)


def test_a_passing_rule_and_one_without_evidence_have_no_ways(content):
    test = content.line_test(CONF, TRIES)
    for scan in (content.scan(test, {CONF: "tries 3\n"}), content.scan(test, {}, "--results")):
        assert ways_to_pass(scan.results, scan.rule) == []


def test_a_missing_line_has_its_file_its_example_and_its_ids(content):
    test = content.line_test(CONF, TRIES, number("subexpression", var_ref=content.setting(3)))
    line = only(content.scan(test, {}), LinePresent)
    assert (line.path, line.pattern, line.matcher.example().text) == (CONF, TRIES, "tries 3")
    failing = line.failing
    assert (failing.definition_id, failing.test.id, failing.object.id) == (
        "oval:own:def:1",
        "oval:own:tst:1",
        "oval:own:obj:1",
    )
    assert [state.id for state in failing.expected.states] == ["oval:own:ste:1"]
    assert failing.profile_value == "xccdf_own_value_0"


def test_a_wrong_line_has_what_was_found_and_judges_other_lines(content):
    test = content.line_test(CONF, TRIES, number("subexpression", 3, "less than or equal"))
    wrong = only(content.scan(test, {CONF: "tries 9\ntries 2\n"}), LineValue)
    assert (wrong.line.path, wrong.line.text, wrong.line.values) == (CONF, "tries 9", ("9",))
    assert (wrong.matcher.example(wrong.line).text, wrong.accepted_duplicate.text) == ("tries 3", "tries 2")
    assert [wrong.matcher.accepts(f"tries {tries}") for tries in (1, 4)] == [True, False]


def test_every_repeat_of_a_line_is_there(content):
    test = content.line_test(CONF, TRIES, exists="only_one_exists")
    lines = [f"tries {tries}" for tries in range(9)]
    once = only(content.scan(test, {CONF: "\n".join(lines)}), LineOnce)
    assert sorted(line.text for line in once.lines()) == lines


def test_thin_results_are_not_taken_for_a_missing_line(content):
    scan = content.scan(
        content.line_test(CONF, TRIES, exists="none_exist"), {CONF: "tries 1\n"}, "--thin-results"
    )
    assert only(scan, LineUnrecorded).forbidden


def test_a_mode_is_a_number(content):
    scan = content.scan(content.file_test(CONF, *bits(gread=False, oread=False)), {CONF: ("", 0o644)})
    mode = only(scan, FileMode)
    assert (mode.resource.path, mode.found, mode.mode, mode.bits.forbidden) == (CONF, 0o644, 0o600, 0o044)


@pytest.mark.parametrize(("name", "kind"), [("user_id", FileOwner), ("group_id", FileGroup)])
def test_an_owner_or_group(content, name, kind):
    owner = only(content.scan(content.file_test(CONF, number(name, 4242)), {CONF: ""}), kind)
    assert (owner.resource.path, owner.value) == (CONF, "4242")
    assert owner.found == owner.resource.item.fields[name]


def test_a_file_that_must_go(content):
    absent = only(content.scan(content.file_test(CONF, exists="none_exist"), {CONF: ""}), Absent)
    assert (absent.resource.subject, absent.resource.path) == (Subject.FILE, CONF)


def test_a_mount_that_is_missing_has_the_option_that_it_needs(content):
    option = field("mount_options", "noexec", entity_check="at least one")
    test = content.test("partition", content.object("partition", field("mount_point", "/own")), option)
    mount = only(content.scan(test), Present)
    assert (mount.resource.subject, mount.resource.name) == (Subject.MOUNT, "/own")
    assert (mount.attribute, mount.value) == ("mount_options", "noexec")


def running_value(content):
    return content.test(
        "sysctl", content.object("sysctl", field("name", "kernel.ostype")), field("value", "X")
    )


def test_a_running_value_that_is_stored_is_not_loaded(content):
    stored = Path.cwd() / "sysctl.conf"
    stored.write_text("kernel.ostype = X\n")
    scan = content.scan(all_of(content.line_test(str(stored), r"^kernel.ostype = X"), running_value(content)))
    sysctl = only(scan, AttributeValue)
    assert (sysctl.resource.name, sysctl.value, sysctl.found) == ("kernel.ostype", "X", ("Linux",))
    (way,) = ways_to_pass(scan.results, scan.rule)
    assert way.not_loaded(sysctl) == NotLoaded(Subject.SYSCTL, str(stored))


def test_a_probe_that_cannot_run_asks_nothing_of_the_host(content):
    only(content.scan(running_value(content), {}), Scannable)


def test_a_count_has_its_sources(content):
    count = content.computed(tag("count", captured(content, TRIES)), "int")
    scan = content.scan(variable_test(content, count, number("value", 2)), {CONF: "tries 1\n"})
    value = only(scan, ComputedValue)
    assert (value.quantity, list(value.found()), value.pattern) == (Quantity.COUNT, ["1"], TRIES)
    assert [item.get("text") for item in value.sources[0].items] == ["tries 1"]


def test_a_fact_of_the_system(content):
    certified = content.extend(content.file_test("/etc/seal"), title="Certified", purpose="inventory")
    fact = only(content.scan(all_of(content.file_test(CONF), certified), {CONF: ""}), SystemFact)
    assert (fact.definition.title, fact.wanted) == ("Certified", True)


def test_the_way_that_the_fix_took_is_the_nearest(content):
    paths = [f"/etc/{index}" for index in range(6)]
    scan = content.scan(any_of(*(content.line_test(path, TRIES) for path in paths)), {})
    ways = ways_to_pass(scan.results, scan.rule, changes_of("echo x > /etc/5"))
    assert [line.path for way in ways for line in way] == ["/etc/5", *paths[:3]]


def test_longer_ways_can_be_asked_for(content):
    one, two, three = (content.line_test(f"/etc/{index}", TRIES) for index in range(3))
    scan = content.scan(any_of(one, all_of(two, three)), {})
    assert [len(list(way)) for way in ways_to_pass(scan.results, scan.rule)] == [1]
    assert [len(list(way)) for way in ways_to_pass(scan.results, scan.rule, include_longer=True)] == [1, 2]


@pytest.mark.parametrize(
    ("path", "line", "pattern", "secret"),
    [
        ("/etc/shadow", f"root:{HASH}:1", r"^root:([^:]*):.*", HASH),
        (CONF, "password = hunter22", r"^password = (.*)", "hunter22"),
    ],
)
def test_a_secret_is_whole_in_the_requirement_and_masked_in_the_finding(content, path, line, pattern, secret):
    scan = content.scan(
        content.line_test(path, pattern, matching("subexpression", "^x$")), {path: line + "\n"}
    )
    found = only(scan, LineValue).line
    assert (found.text, found.values) == (line, (secret,))
    assert secret not in repr(scan.explained())


def test_a_long_line_is_not_cut(content):
    line = "open " + "door " * 2000 + "end"
    scan = content.scan(content.line_test(CONF, "^open.*", exists="none_exist"), {CONF: line + "\n"})
    assert only(scan, LineAbsent).line.text == line
    assert scan.finding().line == line[:3997] + "..."


def test_every_file_that_is_read_is_named(content):
    paths = [f"/etc/gate{index}" for index in range(9)]
    scan = content.scan(content.line_test(f"^({'|'.join(paths)})$", TRIES), {})
    assert only(scan, LinePresent).files.globs() == paths
    assert scan.finding().place.endswith("and 3 more")


def test_every_failing_test_is_there(content):
    paths = [f"/etc/{index}" for index in range(60)]
    scan = content.scan(all_of(*(content.file_test(path) for path in paths)), {})
    assert [file.resource.path for file in nearest(scan)] == paths
    assert len(scan.explained().findings) == 40


def test_every_item_is_there_and_is_made_only_when_asked_for(content, monkeypatch):
    paths = [f"/srv/{index}" for index in range(300)]
    files = content.object("file", field("path", "/srv"), matching("filename", ".*"))
    scan = content.scan(content.test("file", files, *bits(oread=False)), dict.fromkeys(paths, ""))
    assert {mode.resource.path for mode in nearest(scan)} == set(paths)

    read = []
    monkeypatch.setattr("harness.oval.requirements.mode_of", lambda item: read.append(item) or 0o644)
    assert len(scan.explained().findings) == len(read) == 25


def test_every_wrong_line_behind_a_variable_is_there(content):
    tries = content.computed(captured(content, TRIES), "int")
    test = variable_test(content, tries, number("value", 100, "less than"))
    scan = content.scan(test, {CONF: "".join(f"tries {tries}\n" for tries in range(400))})
    assert sorted(int(wrong.line.values[0]) for wrong in nearest(scan)) == list(range(100, 400))


@needs_corpus
def test_each_failing_rule_of_a_booted_machine_has_requirements():
    results = read_results(CORPUS / "vm/before.xml.xz")
    kinds = set()
    for rule in results.rules.values():
        if rule.result == "fail":
            requirements = list(ways_to_pass(results, rule)[0])
            assert requirements, rule.rule
            kinds |= {type(requirement).__name__ for requirement in requirements}
    assert kinds >= {"LinePresent", "LineValue", "FileMode", "Present", "AttributeValue", "UnitEnabled"}
