"""`harness advise`: what to change about a worker that fails."""

import click
import msgspec
from msgspec.structs import asdict

from harness import config as configuration
from harness.cli import output
from harness.cli.options import FILE, config_options, json_option, read_history, require_attempts
from harness.config import Config
from harness.core.policy import Intervention, Thresholds
from harness.core.text import one_line
from harness.errors import HarnessError
from harness.readers.source import MIB, name_of, read_text
from harness.tuning import advice
from harness.tuning.advice import DiagnosticReport, diagnose

_REPORT_LIMIT = 16 * MIB

_DEFAULTS = Thresholds()

_REPORT_HELP = """\
A diagnostic report looks like this. The low-gain steps may be a list or a count, and the failure type may be
in any case.

\b
  {"execution_id": "run-7",
   "layer_1_context": {"sufficient": true},
   "layer_2_cognitive": {"failure_type": "REASONING",
                         "low_infogain_steps": [3, 4],
                         "knowledge_index": 0.9},
   "target_nodes": ["planner"]}

With --rule, the context is sufficient if an explanation named a cause. The failure type is FORMAT_VIOLATION
if at least half the attempts were malformed, KNOWLEDGE_GAP if the knowledge index is 0, and otherwise
REASONING.
"""


@click.command(epilog=_REPORT_HELP)
@click.option(
    "--rule",
    metavar="RULE",
    help="Diagnose this rule's latest REVERTs. Those of ready scripts count only if there are no others.",
)
@click.option("--target", metavar="NAME", help="The rule's target. [default: the config's, else `default`]")
@click.option("--report", "file", type=FILE, metavar="FILE", help="Read a diagnostic report (see below).")
@click.option(
    "--low-step-max",
    type=int,
    metavar="N",
    help="Advise a better prompt only up to this many low-gain steps: repeats, and scripts that change "
    f"nothing. [default: advise.low_step_max, else {_DEFAULTS.low_step_max}]",
)
@click.option(
    "--ki-floor",
    type=float,
    metavar="SHARE",
    help="Advise a better prompt only above this knowledge index: the share of fixes that touched what the "
    f"scanner reads. [default: advise.ki_floor, else {_DEFAULTS.ki_floor}]",
)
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
    """Say what to change about a worker that fails: its context, its format, its prompt or its model.

    Give either --rule or --report. The advice is the first row that fits:

    \b
      SCANNER_BLIND: a fix in force was rejected    CONTENT_FIX
      READY_SCRIPT: no model or program was tried   ANOTHER_WORKER
      The context was not sufficient                RETRIEVAL_FIX
      FORMAT_VIOLATION                              STRUCTURAL_CONSTRAINT
      REASONING, within both thresholds             PROMPT_REFINEMENT
      Anything else                                 FINE_TUNE
    """
    settings = configuration.load(config, db)
    if rule and not file:
        report = _from_history(settings, target, rule)
    elif file and not rule:
        report = _from_file(file)
    else:
        raise click.UsageError("Give either --rule or --report.")
    thresholds = _thresholds(settings.advise, low_step_max, ki_floor)
    intervention = advice.advise(report, thresholds)
    if as_json:
        output.show_document(**asdict(intervention), report=report)
    else:
        output.show(_format_details(intervention), lead=intervention.type, colour="cyan")


def _from_history(settings: Config, target: str | None, rule: str) -> DiagnosticReport:
    with read_history(settings) as history:
        report = diagnose(require_attempts(history, settings, target, rule))
    if report is None:
        raise HarnessError(
            "nothing_to_advise", f"no attempt at {rule} has failed, so there is nothing to diagnose"
        )
    return report


def _from_file(file: str) -> DiagnosticReport:
    document = read_text(file, limit=_REPORT_LIMIT, code="report_invalid")
    try:
        return msgspec.json.decode(document, type=DiagnosticReport)
    except (msgspec.DecodeError, RecursionError) as error:
        message = f"{name_of(file)} is not a diagnostic report: {error}; see `harness advise --help`"
        raise HarnessError("report_invalid", message) from None


def _thresholds(configured: Thresholds, low_step_max: int | None, ki_floor: float | None) -> Thresholds:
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


def _format_details(intervention: Intervention) -> str:
    """Return the text that follows the type of the advice, which is printed first and in colour."""
    intensity = intervention.intensity
    return (
        f" on {one_line(intervention.target)}\n"
        f"  do:      {intervention.action}\n"
        f"  because: {one_line(intervention.rationale)}\n"
        f"  weight:  tier {intensity.tier}, {intensity.risk} risk, takes {intensity.speed}, "
        f"{intensity.reversibility} to undo"
    )
