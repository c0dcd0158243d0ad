"""What `replay --out` writes. Only the config holds the clamped values, and no file holds a script."""

from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import astuple

from harness.core.attempt import SCHEMA
from harness.core.document import to_json
from harness.errors import HarnessError
from harness.report.tables import Table
from harness.tuning.replay.compare import Comparison, ReplayTotals, RuleTotals
from harness.tuning.replay.scenario import InterventionTable, Scenario


def write(folder: Path, scenario: Scenario, comparison: Comparison) -> None:
    manifest = {
        "schema": SCHEMA,
        **public_part(scenario),
        "totals": comparison.totals,
        "cannot_tell": comparison.cannot_tell,
    }
    files = {
        "effective-config.json": to_json(scenario, indent=2),
        "manifest.json": to_json(manifest, indent=2),
        "rules.csv": _table(comparison.rules, scenario.intervention).as_csv(),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise HarnessError("output_unwritable", f"cannot write {error.filename}: {error.strerror}") from None


def public_part(scenario: Scenario) -> dict[str, object]:
    """What the manifest and `--json` say of a scenario: its settings, and of its clamps the signature."""
    members: dict[str, object] = {"set": scenario.settings}
    if intervention := scenario.intervention:
        members["intervention"] = {"mode": intervention.mode, "signature": intervention.signature}
    return members


def _table(rules: Sequence[RuleTotals], intervention: InterventionTable | None) -> Table:
    columns = ["target", "rule", *ReplayTotals.__struct_fields__]
    rows = [[rule.target, rule.rule, *astuple(rule.totals)] for rule in rules]
    if intervention:
        # On every row, so that none passes for an observation once it is pasted into another table.
        columns += ["intervention_mode", "intervention_signature"]
        for row in rows:
            row += [intervention.mode, intervention.signature]
    return Table(columns, rows)
