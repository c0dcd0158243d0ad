import click

from harness import config as configuration
from harness.cli import output
from harness.cli.options import attempts_of, config_options, reading
from harness.core.evidence import Notice
from harness.core.gaps import gaps_of
from harness.core.text import inert


@click.command()
@click.option("--rule", required=True, metavar="RULE", help="The rule, by any of its names.")
@click.option("--target", metavar="NAME", help="Whose attempts. [default: the only target that has any]")
@click.option("--remove", metavar="NAME", multiple=True, help="A further name to take out. Repeatable.")
@config_options
def gap(rule: str, target: str | None, remove: tuple[str, ...], config: str | None, db: str | None) -> None:
    """Print a Markdown note on a scanner gap, with host names and addresses removed."""
    from harness.clock import now
    from harness.export.gap import as_markdown
    from harness.report import gather
    from harness.report.waivers import Waivers

    settings = configuration.load(config, db)
    with reading(settings) as history:
        attempts, known = history.attempts(), history.rules.lookup(inert(rule))
        tried_on = {attempt.target for attempt in history.attempts(None, known)}
        trail = attempts_of(
            history, settings, target or (min(tried_on) if len(tried_on) == 1 else None), rule
        )
        waiver = Waivers(history, now()).of(trail[-1].target, trail[-1].rule)
        names = {*gather.targets(history), *(attempt.scan.host for attempt in attempts)}
    for each in settings.targets:
        names |= {each.name, each.host and each.host.rpartition("@")[2]}
    if not any(gaps_of(trail)):
        output.warn([Notice("no_gap", f"{rule} has had no scanner gap, so the note only lists its attempts")])
    output.show(as_markdown(trail, waiver, [*filter(None, names - {configuration.DEFAULT_TARGET}), *remove]))
