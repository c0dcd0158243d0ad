"""chrony, judged by the real scanner and the real chronyd."""

import pytest

from harness import explain
from tests.programs.system import add

MAIN = "chrony/chrony.conf"
NO_SOURCE = f"sed -i '/^pool/d; /^sourcedir/d' {MAIN}\n"
PRINTED = "/usr/sbin/chronyd -p | grep -iE '^({})'"


@pytest.mark.parametrize(
    ("script", "error"),
    [
        (add(MAIN, "cmdport 0 # off"), "Too many arguments"),
        (add("chrony/conf.d/a.conf", "cmdprot 0"), "Invalid directive"),
        (add("chrony/sources.d/a.sources", "server a.test maxpoll"), "Could not parse"),
        (add(MAIN, "; a comment", "CmdPort 0"), None),
    ],
)
def test_the_load_check_reports_what_chronyd_refuses(after, script, error):
    errors = after(script).host.load_errors([f"/etc/{MAIN}"])["chrony"]
    assert error in errors[0] if error else errors == []


@pytest.mark.parametrize(
    ("script", "result", "status", "source"),
    [
        (add(MAIN, "cmdport 0"), "pass", "met", MAIN),
        (add(MAIN, "cmdport 0", "CMDPORT 323"), "pass", "unmet", MAIN),
        (
            add(MAIN, "cmdport 0") + add("chrony/conf.d/a.conf", "cmdport 9"),
            "pass",
            "unmet",
            "chrony/conf.d/a.conf",
        ),
        (add("chrony/conf.d/a.conf", "cmdport 0"), "fail", "met", "chrony/conf.d/a.conf"),
    ],
)
def test_the_value_in_force_is_the_last_that_chronyd_reads(after, script, result, status, source):
    # Where Debian 13 has it.
    system = after(f"sed -i /^confdir/d {MAIN}\n{script}" + add(MAIN, "confdir /etc/chrony/conf.d"))
    found, effective = system.judge("time_commands_off")
    assert (found, effective.status, effective.source) == (result, status, f"/etc/{source}")
    assert effective.value == system.run(PRINTED.format("cmdport")).split()[-1]


def test_a_source_that_the_check_does_not_read_counts(after):
    script = f"sed -i '/^pool/s/$/ maxpoll 8/' {MAIN}\n" + add(
        "chrony/sources.d/a.sources", "server b.test maxpoll 17"
    )
    result, effective = after(script).judge("time_polled_often")
    assert (result, effective.status, effective.value) == ("pass", "unmet", "17 for b.test")


@pytest.mark.parametrize(
    ("rule", "script"),
    [
        ("time_commands_off", ""),
        ("time_commands_off", add(MAIN, "cmdport 323")),
        (
            "time_commands_off",
            add(MAIN, "cmdport 0", "confdir /etc/chrony/conf.d") + add("chrony/conf.d/a.conf", "CmdPort 9"),
        ),
        ("time_polled_often", ""),
        ("time_polled_often", add(MAIN, "server a.test maxpoll 17 iburst")),
    ],
)
def test_one_derived_fix_is_enough(after, rule, script):
    after(script).assert_one_fix_is_enough(rule)


def test_a_fix_keeps_the_sources_and_polls_none_less_often(after):
    system = after(
        NO_SOURCE + add(MAIN, "server a.test maxpoll 17 iburst", "server b.test maxpoll 4", "pool c.test")
    )
    system.fix("time_polled_often")
    assert system.run(PRINTED.format("server|pool")).splitlines() == [
        "server a.test maxpoll 12 iburst",
        "server b.test maxpoll 4",
        "pool c.test maxpoll 10",
    ]


@pytest.mark.parametrize("rule", ["time_has_source", "time_polled_often"])
def test_the_time_servers_are_a_question(after, rule):
    assert "which time servers" in after(NO_SOURCE).derive(rule).needs_person


def test_a_fix_does_not_create_the_main_file(after):
    system = after(f"rm {MAIN}")
    done = system.host.apply(system.derive("time_commands_off").script, 60)
    assert (done.ok, "is absent" in done.output) == (False, True)


def test_a_list_of_servers_is_never_offered_as_a_folder(after):
    system = after(NO_SOURCE)
    results = system.scanner.scan([system.rule_id("time_has_source")])
    text = explain.explain(results, results.rules[system.rule_id("time_has_source")]).text
    assert "`sourcedir VALUE`" in text
    assert "sourcedir a.test" not in text
