import click

from harness.cli import output
from harness.cli.options import config_options, json_option
from harness.core.text import counted, one_line
from harness.doctor.checkup import Checkup, CheckupStatus

_COLOURS = {"ok": "green", "warning": "yellow", "failed": "red"}


@click.command()
@click.option("--target", "targets", metavar="NAME", multiple=True, help="Only this target. Repeatable.")
@config_options
@json_option
def doctor(targets: tuple[str, ...], config: str | None, db: str | None, as_json: bool) -> int:
    """Check config, tools, history, content, snapshots and target, and say what to mend.

    Changes nothing on a host. Exits 1 if a run could not start.
    """
    from harness.doctor.examine import examine

    checkups = []
    last_target = None
    for checkup in examine(config, db, targets):
        if not as_json:
            _show(checkup, last_target)
        checkups.append(checkup)
        last_target = checkup.target
    failures = sum(checkup.status is CheckupStatus.FAILED for checkup in checkups)
    if as_json:
        output.show_document(ready=not failures, findings=checkups)
    elif failures:
        output.show(f"\nA run could not start: {counted(failures, 'thing')} to mend.")
    else:
        output.show("\nReady for `harness run`.")
    return 1 if failures else 0


def _show(checkup: Checkup, last_target: str | None) -> None:
    if checkup.target != last_target:
        output.show(f"\nTarget {one_line(str(checkup.target))}")
    text = f" {checkup.check:10}{one_line(checkup.detail)}"
    output.show(text, lead=f"{checkup.status:8}", colour=_COLOURS.get(checkup.status))
    if checkup.mend:
        output.show(f"{'':19}To mend: {one_line(checkup.mend)}")
