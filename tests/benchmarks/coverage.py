"""Count and list the rules of a profile for which the harness knows no program.

A rule counts if it reads the text of a file, or if its check is a script. Of packages, units, mounts,
accounts and modes the scanner itself reads the state. A root folder is scanned, with all rules made to apply.

A program with a probe may still not answer, as when the folder lacks it. The last list has those rules.
"""

import tempfile
from contextlib import ExitStack
from pathlib import Path

import click

from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.core.names import short_name
from harness.oval import in_force
from harness.oval.paths import Files
from harness.oval.tree import objects_of, tests_of, trees_of
from harness.programs import PROGRAMS, format_of
from harness.programs.base import Program
from harness.programs.formats import UnknownFormat
from harness.programs.reader import NoAnswer
from harness.scap.content import SCRIPT_CHECK
from harness.target import probes
from harness.target.target import open_target
from tests import roots
from tests.benchmarks.scenarios import without_platforms

TEXT = ("textfilecontent54", "xmlfilecontent")
WITH_PROBE = [program for program in PROGRAMS if type(program).effective is not Program.effective]
WITH_LOAD_CHECK = [program for program in PROGRAMS if program.has_load_check]
NO_PROBE, NO_LOAD_CHECK = "no probe for the value in force", "no load check"
NO_FORMAT, NO_ANSWER = "no format for derived fixes", "a probe that does not answer in this folder"


def files_read(results, rule):
    objects = objects_of(tests_of(trees_of(results, rule)))
    return [Files.of(each).example() or "" for each in objects if each.kind in TEXT and not each.members]


def is_answered(results, rule, host):
    """Whether a program tells what is in force for one of the lines that the rule reads."""
    answers = []

    def ask(query):
        try:
            answers.append(query.kind == "text" and probes._ask(host, query))
        except NoAnswer:
            answers.append(None)

    in_force.judge(trees_of(results, rule), ask, boots=False)
    return any(answers)


def gaps_of(results, rule, host):
    paths = files_read(results, rule)
    if not paths:
        return [NO_PROBE] if is_script(rule) else []
    gaps = []
    if not any(program.reads(path) for program in WITH_PROBE for path in paths):
        gaps.append(NO_PROBE)
    elif not is_answered(results, rule, host):
        gaps.append(NO_ANSWER)
    if not any(program.reads(path) for program in WITH_LOAD_CHECK for path in paths):
        gaps.append(NO_LOAD_CHECK)
    if all(type(format_of(path)) is UnknownFormat for path in paths):
        gaps.append(NO_FORMAT)
    return gaps


def is_script(rule):
    return any(check.system == SCRIPT_CHECK for check in rule.checks)


@click.command(help=__doc__)
@click.argument("content", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("profile")
@click.option("--root", type=Path, help="A root folder to scan, in place of the tests' Debian 13.")
def main(content, profile, root):
    with ExitStack() as stack:
        scratch = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        root = root or stack.enter_context(roots.overlay("trixie", scratch / "image"))
        settings = TargetSettings(root=root, workspace=scratch / "workspace")
        scan = ScanSettings(content=without_platforms(content, scratch / "ds.xml"), profile=profile)
        target = stack.enter_context(open_target(settings, HealthSettings(), scan, in_run=False))
        results, host = target.scanner.scan(), target.host.reader()
        rules = [rule for rule in results.rules.values() if rule.result != "notselected"]
        gaps = {rule.rule: gaps_of(results, rule, host) for rule in rules}
    for gap in (NO_PROBE, NO_LOAD_CHECK, NO_FORMAT, NO_ANSWER):
        found = [rule for rule in rules if gap in gaps[rule.rule]]
        print(f"{gap}: {len(found)} of {len(rules)}")
        for rule in found:
            print(f"  {short_name(rule.rule)}{' (a script)' if is_script(rule) else ''}")


if __name__ == "__main__":
    main()
