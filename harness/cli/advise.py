"""`harness advise`"""

import click
import msgspec
from msgspec.structs import asdict

from harness import config as configuration
from harness.cli import output
from harness.cli.options import FILE, attempts_of, config_options, json_option, reading
from harness.config import Config
from harness.core.intervention import Thresholds
from harness.errors import HarnessError
from harness.readers.source import MIB, name_of, read_text
from harness.tuning import advice
from harness.tuning.advice import text
from harness.tuning.advice.diagnosis import DiagnosticReport, diagnose

_REPORT_LIMIT = 16 * MIB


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
    low_step_max: int | None,
    ki_floor: float | None,
    config: str | None,
    db: str | None,
    as_json: bool,
) -> None:
    """Say what to change about a worker that fails: its context, its format, its prompt or its model."""
    settings = configuration.load(config, db)
    if rule and not file:
        report = _from_history(settings, target, rule)
    elif file and not rule:
        report = _from_file(file)
    else:
        raise click.UsageError("Give either --rule or --report.")
    thresholds = _overridden(settings.advise, low_step_max, ki_floor)
    intervention = advice.advise(report, thresholds)
    if as_json:
        output.show_document(**asdict(intervention), report=report)
    else:
        output.show(text.after_type(intervention), lead=intervention.type, colour="cyan")


def _from_history(settings: Config, target: str | None, rule: str) -> DiagnosticReport:
    with reading(settings) as history:
        report = diagnose(attempts_of(history, settings, target, rule))
    if report is None:
        raise HarnessError("nothing_to_advise", f"no attempt of {rule} has failed")
    return report


def _from_file(file: str) -> DiagnosticReport:
    document = read_text(file, limit=_REPORT_LIMIT, code="report_invalid")
    try:
        return msgspec.json.decode(document, type=DiagnosticReport)
    except (msgspec.DecodeError, RecursionError) as error:
        raise HarnessError("report_invalid", f"{name_of(file)} is no diagnostic report: {error}") from None


def _overridden(configured: Thresholds, low_step_max: int | None, ki_floor: float | None) -> Thresholds:
    values = asdict(configured)
    if low_step_max is not None:
        values["low_step_max"] = low_step_max
    if ki_floor is not None:
        values["ki_floor"] = ki_floor
    try:
        # msgspec checks a range when it converts, and not in `replace` or the constructor.
        return msgspec.convert(values, Thresholds)
    except msgspec.ValidationError as error:
        raise click.UsageError(f"A threshold is out of range: {error}") from None
