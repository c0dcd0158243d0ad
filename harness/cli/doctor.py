from typing import TYPE_CHECKING

import click

from harness.cli import output
from harness.cli.options import config_options, json_option
from harness.core.text import counted, one_line

if TYPE_CHECKING:
    from harness.doctor import Finding

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@click.option("--target", "targets", metavar="NAME", multiple=True, help="Only this target. Repeatable.")
@config_options
@json_option
def doctor(targets: tuple[str, ...], config: str | None, db: str | None, as_json: bool) -> int:
    """Check config, tools, history, content, snapshots and target, and say what to mend.

    Changes nothing on a host. Exits 1 if a run could not start.
    """
    from harness.doctor import Status, examine

    findings: list[Finding] = []
    for finding in examine(config, db, targets):
        if not as_json:
            _show(finding, findings[-1].target if findings else None)
        findings.append(finding)
    failures = sum(finding.status is Status.FAILED for finding in findings)
    if as_json:
        output.show_document(ready=not failures, findings=findings)
    elif failures:
        output.show(f"\nA run could not start: {counted(failures, 'thing')} to mend.")
    else:
        output.show("\nReady for `harness run`.")
    return 1 if failures else 0


def _show(finding: "Finding", last_target: str | None) -> None:
    if finding.target != last_target:
        output.show(f"\nTarget {one_line(str(finding.target))}")
    text = f" {finding.check:10}{one_line(finding.detail)}"
    output.show(text, lead=f"{finding.status:8}", colour=_COLOURS.get(finding.status))
    if finding.mend:
        output.show(f"{'':19}To mend: {one_line(finding.mend)}")
