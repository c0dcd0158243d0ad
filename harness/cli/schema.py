"""`harness schema`, and the table of all the JSON that the harness prints, sends or reads."""

from collections.abc import Mapping
from typing import Any, Literal, TypedDict

import click
from msgspec import Struct

from harness.cli import output
from harness.cli.attempts import WithdrawnFix
from harness.cli.json_schema import DIALECT, object_schema
from harness.cli.options import config_options, json_option
from harness.cli.results import DerivedFix, ExplainedRule
from harness.core.annotations import Label
from harness.core.attempt import Attempt, AttemptId, Reengagement
from harness.core.brief import Answer, Brief
from harness.core.events import Event
from harness.core.evidence import Notice
from harness.core.policy import Intervention
from harness.core.scans import ScanSummary
from harness.doctor.findings import Finding
from harness.export.poam import PoamItem
from harness.reports.changes import TargetChanges
from harness.reports.controls import TargetControls
from harness.reports.drift import Drift
from harness.reports.gaps import ListedGap
from harness.reports.gate import GatedTarget
from harness.reports.questions import OpenQuestion
from harness.reports.target import TargetReport
from harness.reports.waivers import ListedWaiver
from harness.rollout.classes import StepClass
from harness.rollout.outcomes import StepEnded
from harness.tuning.advice import DiagnosticReport
from harness.tuning.measures import Measures
from harness.tuning.replay import Caveat, ChangedAttempt, GapStop, ReplayTotals
from harness.tuning.scores import Grade
from harness.tuning.symptoms import Symptom


class Document(Struct, frozen=True):
    """One kind of JSON object: the fields of a Struct, some keys, or both."""

    description: str
    struct: Any = None
    keys: Mapping[str, Any] = {}
    optional: tuple[str, ...] = ()
    """The keys that may be absent."""


class Error(TypedDict):
    code: str
    message: str


class FailedFile(Error):
    file: str


class ExportedFix(TypedDict):
    rule: str
    attempt: AttemptId | None
    run: str | None
    rebooted: bool


PlannedStep = TypedDict("PlannedStep", {"rule": str, "class": StepClass, "held": bool})


def _output(description: str, struct: Any = None, optional: tuple[str, ...] = (), **keys: Any) -> Document:
    """Describe what `output.show_document` prints, which adds the key `schema`."""
    return Document(description, struct, {"schema": int, **keys}, optional)


DOCUMENTS = {
    "brief": Document("What a worker is sent", Brief),
    "answer": Document("What a worker replies", Answer),
    "payload": Document("What the architect is sent, and `payload --json`", Reengagement),
    "verdict": Document("`evaluate --json`", Attempt),
    "event": _output("Each line of `run --json`", Event, time=str, target=str, run=str),
    "error": Document("What any command prints with --json when it fails", keys={"error": Error}),
    "advise": _output("`advise --json`", Intervention, report=DiagnosticReport),
    "advise-input": Document("The file that `advise --report` reads", DiagnosticReport),
    "apply": _output("Each line of `apply --json`", StepEnded),
    "doctor": _output("`doctor --json`", ready=bool, findings=list[Finding]),
    "explain": _output("`explain --json`", rules=list[ExplainedRule]),
    "export-evidence": _output(
        "`export evidence --json`", out=str, files=list[str], originals=dict[str, str], warnings=list[Notice]
    ),
    "export-poam": _output("`export poam --json`", findings=list[PoamItem], warnings=list[Notice]),
    "export-script": _output(
        "`export script --json` and `export ansible --json`",
        target=str,
        fixes=list[ExportedFix],
        warnings=list[Notice],
        text=str,
    ),
    "export-tailoring": _output("`export tailoring --json`", profile=str, text=str),
    "fix": _output("`fix --json`", fixes=list[DerivedFix]),
    "gate": _output("`gate --json`", passed=bool, targets=list[GatedTarget], warnings=list[Notice]),
    "history": _output("`history --json`", attempts=list[Attempt]),
    "import": _output(
        "`import --json`",
        scans=list[ScanSummary],
        already_stored=list[str],
        failed=list[FailedFile],
        error=Error,
        optional=("error",),
    ),
    "init": _output("`init --json`", config=str, to_fill_in=list[str], next=str),
    "lab-up": _output("`lab up --json`", dir=str, config=str, ssh_config=str, host=str),
    "lab-down": _output("`lab down --json`", dir=str, removed=bool),
    "label": _output("`label --json`", label=Label),
    "mark": _output("`mark --json`", files=int, copies=int, rules=int),
    "plan": _output("`plan --json`", target=str, steps=list[PlannedStep], warnings=list[Notice], text=str),
    "prune": _output(
        "`prune --json`",
        dry_run=bool,
        pruned=list[ScanSummary],
        kept=list[ScanSummary],
        bytes_pruned=int,
        bytes_before=int,
        bytes_after=int,
        warnings=list[Notice],
    ),
    "questions": _output("`questions --json`", questions=list[OpenQuestion]),
    "replay": _output(
        "`replay --json`",
        set=dict[str, Any],
        intervention=dict[Literal["mode", "signature"], str | None],
        totals=ReplayTotals,
        changes=list[ChangedAttempt],
        stops=list[GapStop],
        cannot_tell=list[Caveat],
        optional=("intervention",),
    ),
    "report-changes": _output("`report changes --json`", targets=list[TargetChanges]),
    "report-controls": _output("`report controls --json`", targets=list[TargetControls]),
    "report-drift": _output("`report drift --json`", targets=list[Drift]),
    "report-gaps": _output("`report gaps --json`", gaps=list[ListedGap]),
    "report-loop": _output("`report loop --json`", Measures, symptoms=list[Symptom]),
    "report-run": _output("`report run --json`", targets=list[TargetReport]),
    "report-workers": _output(
        "`report workers --json`", by=Literal["worker", "model"], assumed_budget=int, workers=list[Grade]
    ),
    "scan": _output("`scan --json`", scans=list[ScanSummary], error=Error, optional=("error",)),
    "undo": _output(
        "`undo --json`",
        target=str,
        rule=str,
        attempt=AttemptId,
        attempts=list[AttemptId],
        undone=list[str],
        left=list[str],
        broke=list[str],
    ),
    "waive": _output(
        "`waive --json`; with --list, it has only `waivers`",
        waiver=ListedWaiver,
        waivers=list[ListedWaiver],
        warnings=list[Notice],
        optional=("waiver", "warnings"),
    ),
    "withdraw": _output("`withdraw --json`", withdrawn=list[WithdrawnFix]),
}


class _SchemaCommand(click.Command):
    def format_epilog(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        with formatter.section("Names"):
            formatter.write_dl([(name, document.description) for name, document in DOCUMENTS.items()])


@click.command(cls=_SchemaCommand)
@click.argument("name", type=click.Choice(list(DOCUMENTS)), metavar="NAME")
@config_options
@json_option
def schema(name: str, **_unused: object) -> None:
    """Print the JSON Schema of a command's output, or of what a worker or the architect exchanges.

    Later releases add keys, and never remove or rename one. The names under `$defs` may change.
    """
    document = DOCUMENTS[name]
    output.show_json({"$schema": DIALECT, **object_schema(document.struct, document.keys, document.optional)})
