import click
import msgspec

from harness import config as configuration
from harness.cli import output
from harness.cli.options import FILE, attempts_of, config_options, json_option, reading
from harness.config import Config
from harness.core.intervention import Intervention, Thresholds
from harness.core.text import one_line
from harness.errors import HarnessError
from harness.readers.source import MIB, name_of, read_text
from harness.tuning.advice import advise as advise_on_report
from harness.tuning.diagnosis import Report, diagnose


@click.command()
@click.option("--rule", metavar="RULE", help="Derive the report from this rule's failed attempts.")
@click.option("--target", metavar="NAME", help="The rule's target. [default: the config's, else `default`]")
@click.option("--report", "file", type=FILE, metavar="FILE", help="A diagnostic report, as JSON.")
@click.option("--low-step-max", type=int, metavar="N", help="In place of advise.low_step_max.")
@click.option("--ki-floor", type=float, metavar="SHARE", help="In place of advise.ki_floor.")
@config_options
@json_option
def advise(
    rule: str | None,
    target: str | None,
    file: str | None,
    config: str | None,
    db: str | None,
    as_json: bool,
    **thresholds: float | None,
) -> None:
    """Say what to change about a worker that fails: its context, its format, its prompt or its model."""
    settings = configuration.load(config, db)
    if rule and not file:
        report = _from_history(settings, target, rule)
    elif file and not rule:
        report = _from_file(file)
    else:
        raise click.UsageError("Give either --rule or --report.")
    advice = advise_on_report(report, _overridden(settings.advise, thresholds))
    if as_json:
        output.show_document(**msgspec.structs.asdict(advice), report=report)
    else:
        output.show(_in_words(advice), lead=advice.type, colour="cyan")


def _from_history(settings: Config, target: str | None, rule: str) -> Report:
    with reading(settings) as history:
        report = diagnose(attempts_of(history, settings, target, rule))
    if report is None:
        raise HarnessError("nothing_to_advise", f"no attempt of {rule} has failed")
    return report


def _from_file(file: str) -> Report:
    try:
        return msgspec.json.decode(read_text(file, limit=16 * MIB, code="report_invalid"), type=Report)
    except (msgspec.DecodeError, RecursionError) as error:
        raise HarnessError("report_invalid", f"{name_of(file)} is no diagnostic report: {error}") from None


def _overridden(configured: Thresholds, flags: dict[str, float | None]) -> Thresholds:
    given = {name: value for name, value in flags.items() if value is not None}
    try:
        return msgspec.convert({**msgspec.structs.asdict(configured), **given}, Thresholds)
    except msgspec.ValidationError as error:
        raise click.UsageError(f"A threshold is out of range: {error}") from None


def _in_words(advice: Intervention) -> str:
    weight = advice.intensity
    return (
        f" on {one_line(advice.target)}\n"
        f"  do:      {advice.action}\n"
        f"  because: {one_line(advice.rationale)}\n"
        f"  weight:  tier {weight.tier}, {weight.risk} risk, takes {weight.speed}, "
        f"{weight.reversibility} to undo"
    )
