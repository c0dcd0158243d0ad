"""`harness export gap`."""

from typing import TYPE_CHECKING

import click

from harness import clock
from harness import config as configuration
from harness.cli import output
from harness.cli.options import attempts_of, config_options, reading, targets_that_tried
from harness.config import DEFAULT_TARGET, Config
from harness.core import streak
from harness.core.evidence import Notice

if TYPE_CHECKING:
    from harness.store.history import History


@click.command()
@click.option("--rule", required=True, metavar="RULE", help="The rule, by any of its names.")
@click.option("--target", metavar="NAME", help="Whose attempts. [default: the only target that has any]")
@click.option("--remove", metavar="NAME", multiple=True, help="A further name to take out. Repeatable.")
@config_options
def gap(rule: str, target: str | None, remove: tuple[str, ...], config: str | None, db: str | None) -> None:
    """Print a Markdown note on a scanner gap, with host names and addresses removed."""
    from harness.export.gap import as_markdown
    from harness.queries.waivers import Waivers

    settings = configuration.load(config, db)
    with reading(settings) as history:
        candidates = targets_that_tried(history, rule)
        if not target and len(candidates) == 1:
            target = candidates[0]
        attempts = attempts_of(history, settings, target, rule)
        last = attempts[-1]
        waiver = Waivers(history, clock.now()).of(last.target, last.rule)
        names = host_names(history, settings)
    if not streak.has_gap(attempts):
        output.warn([Notice("no_gap", f"{rule} has had no scanner gap, so the note only lists its attempts")])
    output.show(as_markdown(attempts, waiver, [*names, *remove]))


def host_names(history: "History", settings: Config) -> set[str]:
    """Those of every target, since a script for one host may well name another."""
    from harness.queries import targets

    names = set(targets.known(history))
    for attempt in history.attempts():
        if attempt.scan.host:
            names.add(attempt.scan.host)
    for target in settings.targets:
        if target.name:
            names.add(target.name)
        if target.host:
            _user, _, host = target.host.rpartition("@")
            names.add(host)
    # It names no host, and is a common word in config files.
    names.discard(DEFAULT_TARGET)
    return names
