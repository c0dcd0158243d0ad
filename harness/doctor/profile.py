"""What the profile's own rules would do to a run on this host."""

from collections.abc import Iterator

from harness import explain
from harness.core.names import short_name
from harness.core.text import counted
from harness.doctor.checkup import Checkup, warning
from harness.errors import HarnessError
from harness.fixes import lockouts
from harness.scap.content import SCRIPT_CHECK, Content, Rule
from harness.target.host import Host
from harness.target.target import Target

_SCRIPT_HELPER = "oscap-run-sce-script"


def lockout_rules(target: Target, content: Content, rules: list[Rule]) -> Iterator[Checkup]:
    """Only the suspects are scanned, to leave out those that pass already or do not apply."""
    try:
        login = target.host.login()
        suspects = []
        for rule in rules:
            script = content.fix_script(rule.id, {})
            if lockouts.lockout(script, None, login) or (
                not script and lockouts.KEYWORDS.search(rule.description)
            ):
                suspects.append(rule.id)
        if not suspects:
            return
        results = target.scanner.scan(suspects)
    except HarnessError as error:
        yield warning("lockout", f"could not look for rules that lock us out: {error}", "try again")
        return
    for suspect in suspects:
        result = results.rules.get(suspect)
        if result is None or not result.result.failing:
            continue
        how = lockouts.lockout(results.fix_script(suspect), explain.explain(results, result), login)
        if how:
            yield warning("lockout", f"{short_name(suspect)} would lock us out: it {how}", lockouts.ADVICE)


def script_checks(host: Host, content: Content, rules: list[Rule]) -> Iterator[Checkup]:
    """oscap unpacks a check script into /tmp. It needs a helper to run it where that is mounted noexec."""
    scripted = [rule for rule in rules if SCRIPT_CHECK in rule.check_systems]
    if not scripted or _SCRIPT_HELPER not in host.look_for_programs([_SCRIPT_HELPER]).text:
        return
    if host.forbids_programs_in("/tmp"):
        when = "/tmp is mounted noexec"
    elif any(_mounts_tmp_noexec(content.fix_script(rule.id, {}) or "") for rule in rules):
        when = "the profile mounts /tmp noexec"
    else:
        return
    detail = (
        f"{when} and the host lacks {_SCRIPT_HELPER}, so {counted(len(scripted), 'rule')} with a check "
        "script would give `error`, and a correct fix would be blamed"
    )
    yield warning("scripts", detail, "install openscap-utils on the host")


def _mounts_tmp_noexec(script: str) -> bool:
    return "noexec" in script and "/tmp" in script.replace("/var/tmp", "")
