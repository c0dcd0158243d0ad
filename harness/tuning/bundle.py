"""What `replay --out` writes. Only the config holds the clamped values, and no file holds a script."""

from pathlib import Path

from msgspec.structs import astuple

from harness.core.attempt import SCHEMA
from harness.core.document import to_json
from harness.errors import HarnessError
from harness.report.tables import Table
from harness.tuning.replay import Replay, Tally
from harness.tuning.scenario import Scenario


def heading(scenario: Scenario) -> dict[str, object]:
    """What may be said of a scenario in public."""
    stamp = _stamp(scenario)
    return {"set": scenario.settings, **({"intervention": stamp} if stamp else {})}


def write(folder: Path, scenario: Scenario, replay: Replay) -> None:
    manifest = {
        "schema": SCHEMA,
        **heading(scenario),
        "totals": replay.totals,
        "cannot_tell": replay.cannot_tell,
    }
    files = {
        "effective-config.json": to_json(scenario, indent=2),
        "manifest.json": to_json(manifest, indent=2),
        "rules.csv": _rules(scenario, replay).as_csv(),
    }
    try:
        folder.mkdir(parents=True, exist_ok=True)
        for name, text in files.items():
            (folder / name).write_text(text + "\n", encoding="utf-8")
    except OSError as error:
        raise HarnessError("output_unwritable", f"cannot write {error.filename}: {error.strerror}") from None


def _stamp(scenario: Scenario) -> dict[str, str | None]:
    given = scenario.intervention
    return {"mode": given.mode, "signature": given.signature} if given else {}


def _rules(scenario: Scenario, replay: Replay) -> Table:
    stamp = _stamp(scenario)
    return Table(
        ("target", "rule", *Tally.__struct_fields__, *(f"intervention_{key}" for key in stamp)),
        [(rule.target, rule.rule, *astuple(rule.tally), *stamp.values()) for rule in replay.rules],
    )
