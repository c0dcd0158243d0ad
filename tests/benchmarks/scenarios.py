"""How many spoilt settings `derive` mends in two rounds, on a Debian 13 root folder.

The folder is first hardened by the content's scripts and by `derive`. Then what each passing rule reads is
spoilt, in one way at a time and for all rules at once. A scenario is a rule that then fails, or whose setting
is then not in force. It counts as fixed if it passes, is not hollow, and no program says that it is unmet.
"""

import re
import tempfile
from collections import Counter
from pathlib import Path
from shlex import quote

import click
from lxml import etree

from harness import explain
from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.core.names import short_name
from harness.fixes.derive import derive, derive_in_force, fixes_for
from harness.oval.footprint import footprint_of
from harness.oval.paths import Files, line_of
from harness.oval.tree import tests_of, trees_of
from harness.oval.variables import sources_of
from harness.programs.edits import script_of_several
from harness.scap.slicing import DataStream
from harness.target import probes
from harness.target.checkpoints import open_checkpoints
from harness.target.target import open_target
from tests import roots

KINDS = ("missing", "wrong", "commented out", "doubled", "overridden")
NOT_SETTINGS = re.compile(r"/etc/(passwd|g?shadow|group|os-release|debian_version)|/(usr|proc|sys)/")
OPPOSITES = {"yes": "no", "no": "yes", "/bin/false": "/sbin/modprobe", "/bin/true": "/sbin/modprobe"}
# By a part of the file's path: one that wins over it, and what has to come first there.
WINNERS = {
    "sshd_config": ("/etc/ssh/sshd_config.d/00-site.conf", ""),
    "sysctl": ("/etc/sysctl.d/zzz-site.conf", ""),
    "journald": ("/etc/systemd/journald.conf.d/zzz-site.conf", "[Journal]\n"),
    "coredump": ("/etc/systemd/coredump.conf.d/zzz-site.conf", "[Coredump]\n"),
    "modprobe": ("/etc/modprobe.d/00-site.conf", ""),
    "limits": ("/etc/security/limits.d/zzz-site.conf", ""),
    "profile": ("/etc/profile.d/zzz-site.sh", ""),
}


def without_platforms(content, path):
    root = etree.fromstring(DataStream(content).whole.content)
    for platform in root.xpath("//*[local-name() = 'platform'][@idref]"):
        platform.getparent().remove(platform)
    path.write_bytes(etree.tostring(root))
    return path


def wrong(line):
    """The line with another value that its program still takes, if one can be told."""
    value = line.values[-1].split()[-1] if line.values and line.values[-1].strip() else ""
    if value.lower() in OPPOSITES:
        other = OPPOSITES[value.lower()]
    elif re.fullmatch(r"0[0-7]{2,3}", value):
        other = "002"
    elif re.fullmatch(r"-?\d+", value):
        other = {"0": "1", "1": "0", "2": "0"}.get(value, "99999" if "max" in line.text.lower() else "0")
    elif line.text.startswith(("-w", "-a")):
        return line.text.replace("-p wa", "-p r").replace("auid>=1000", "auid>=5000")
    else:
        return None
    before, _, after = line.text.rpartition(value)
    return before + other + after


def spoil_line(kind, line):
    path, other = quote(line.path), wrong(line)
    at = f"$(grep -nF -- {quote(line.text.strip())} {path} | sed -En '/^[0-9]+:\\s*#/d; s/:.*//p; q')"
    winner = next((each for part, each in WINNERS.items() if part in line.path), None)
    if "pam_unix" in line.text or ("/pam.d/" in line.path and not re.search("=|pwhistory|wheel", line.text)):
        return None  # Nobody could log in to mend that.
    if kind in ("missing", "commented out") and "authfail" not in line.text:
        return f'at={at}; [ -z "$at" ] || sed -i "$at {"d" if kind == "missing" else "s/^/#/"}" {path}'
    if other is None or (kind != "wrong" and "/pam.d/" in line.path):
        return None
    if kind == "wrong":
        swap = 'i = index($0, ENVIRON["old"]); if (i) $0 = substr($0, 1, i - 1) ENVIRON["new"] '
        swap += 'substr($0, i + length(ENVIRON["old"])); print'
        values = f"old={quote(line.text.strip())} new={quote(other.strip())}"
        return f"{values} awk {quote('{' + swap + '}')} {path} >/run/new && cat /run/new >{path}"
    if kind == "doubled" and not other.startswith("-"):
        return f"printf '%s\\n' {quote(other)} >>{path}"
    if kind == "overridden" and winner:
        return f"mkdir -p $(dirname {winner[0]}); printf '%s\\n' {quote(winner[1] + other)} >>{winner[0]}"
    return None


def spoilers(kind, results, rule):
    for test in tests_of(trees_of(results, rule)):
        files = Files.of(test.object)
        if test.object.kind == "file" and kind == "wrong" and files.is_one_file and test.object.filters:
            is_mode = any(each.name == "owrite" for f in test.object.filters for each in f.state.entities)
            path = quote(files.example() or "/absent")
            yield f"chmod g+w,o+r {path}" if is_mode else f"chown bin:bin {path}"
        sources = [test.object, *sources_behind(test)]
        for item in [item for source in sources for item in source.items if item.get("text").strip()][:4]:
            line = line_of(item)
            if not NOT_SETTINGS.match(line.path) and (command := spoil_line(kind, line)):
                yield command


def sources_behind(test):
    reference = test.object.entities.get("var_ref")
    return sources_of(reference.variable) if reference else []


def unfixed(target, rules):
    """The results, and for each rule that is not really fixed what is in force."""
    results = target.scanner.scan(rules)
    in_force = target.host.effective(results, [results.rules[rule] for rule in rules])
    left = {}
    for rule in rules:
        if results.by_rule[rule].failing or in_force[rule].doubt:
            left[rule] = in_force[rule]
    return results, left


def one_round(target, results, left):
    edits = {}
    for rule, effective in left.items():
        found = results.rules[rule]
        is_failing = results.by_rule[rule].failing
        edits[rule] = (
            derive(results, found)[0] if is_failing else derive_in_force(results, found, effective)
        ).edits
    return target.host.apply(script_of_several(edits), 600)


def hardened(target, pattern):
    results = target.scanner.scan()
    rules = [rule for rule, result in results.by_rule.items() if result.passing or result.failing]
    rules = [rule for rule in rules if re.search(pattern, rule) and not is_slow(results, rule)]
    for rule in rules:
        script = results.fix_script(rule)
        if results.by_rule[rule].failing and script and not re.search("apt-get|dnf|rpm ", script):
            target.host.apply(script, 60)
    results = target.scanner.scan(rules)
    fixes = fixes_for(results, [results.rules[rule] for rule in rules if results.by_rule[rule].failing])
    target.host.apply(script_of_several({fix.rule: fix.derivation.edits for fix in fixes}), 600)
    results, left = unfixed(target, rules)
    return results, [rule for rule in rules if rule not in left and results.by_rule[rule].passing]


def is_slow(results, rule):
    footprint = footprint_of(results, results.rules[rule])
    return footprint.walks_disk or footprint.unknown


@click.command(help=__doc__)
@click.argument("content", type=Path)
@click.argument("profile")
@click.option("--rules", "pattern", default="", help="A pattern for the rules' ids.")
def main(content, profile, pattern):
    with tempfile.TemporaryDirectory() as scratch, roots.overlay("trixie", Path(scratch, "image")) as root:
        settings = TargetSettings(root=root, workspace=Path(scratch, "workspace"))
        scan = ScanSettings(content=without_platforms(content, Path(scratch, "ds.xml")), profile=profile)
        with open_target(settings, HealthSettings(), scan, in_run=True) as target:
            fresh = target.host.load_errors(None)
            right, rules = hardened(target, pattern)
            target.host.write_token("hardened")
            open_checkpoints(settings).save("hardened")
            sound = target.host.load_errors(None)
            print(f"{len(rules)} rules pass; broken by then: {names(probes.load_checks(fresh, sound))}")
            total = Counter()
            for kind in KINDS:
                total += measure(target, kind, right, rules)
                target.host.connection.workspace.drop_draft()
            print(f"all: {total['fixed']} of {total['scenarios']} fixed")


def measure(target, kind, right, rules):
    commands = {rule: list(spoilers(kind, right, right.rules[rule])) for rule in rules}
    spoilt = [rule for rule in rules if commands[rule]]
    target.host.apply("\n".join(dict.fromkeys(each for rule in spoilt for each in commands[rule])), 600)
    before = target.host.load_errors(None)
    results, left = unfixed(target, spoilt)
    scenarios = list(left)
    for _ in range(2):
        if left:
            one_round(target, results, left)
            results, left = unfixed(target, scenarios)
    hollow = [rule for rule in scenarios if explain.hollow_pass_warning(results, results.rules[rule])]
    missed = sorted({*left, *hollow})
    broken = probes.load_checks(before, target.host.load_errors(None))
    print(
        f"{kind}: {len(scenarios) - len(missed)} of {len(scenarios)} fixed; broken: {names(broken)}",
        flush=True,
    )
    for rule in missed:
        derived = derive(results, results.rules[rule])[0]
        print(f"  {short_name(rule)}: {derived.needs_person or [edit.purpose for edit in derived.edits]}")
    return Counter(scenarios=len(scenarios), fixed=len(scenarios) - len(missed))


def names(checks):
    return "; ".join(check.summary for check in checks) or "nothing"


if __name__ == "__main__":
    main()
