"""`harness schema` describes what the commands really print."""

from pathlib import Path

import jsonschema
import msgspec
import pytest

from harness import evaluate
from harness.cli.schema import DOCUMENTS
from harness.core.events import Outcome, RuleEnded
from tests.samples import NOISY, REJECTED, RULE, results, tried
from tests.scans.scanning import CIS


def validate(document, schema):
    """Also refuse a key at the top that the schema does not name."""
    jsonschema.validate(document, {**schema, "unevaluatedProperties": False})


def test_every_schema_is_valid_and_in_the_help(cli):
    listed = [line.split()[0] for line in cli("schema", "--help").out.splitlines() if line.strip()]
    for name in DOCUMENTS:
        jsonschema.Draft202012Validator.check_schema(cli("schema", name).json)
        assert name in listed


@pytest.mark.parametrize(
    ("name", "arguments"),
    [
        ("advise", ["advise", "--rule", RULE]),
        ("doctor", ["doctor"]),
        ("error", ["payload"]),
        ("explain", ["explain", "--results", results("before")]),
        ("export-poam", ["export", "poam"]),
        ("export-script", ["export", "script", "--target", "fixed", "--include-doubted"]),
        ("fix", ["fix", "--results", results("before")]),
        ("gate", ["gate", "--results", results("before"), "--target", "default"]),
        ("history", ["history"]),
        ("import", ["import", results("before"), "absent.xml"]),
        ("init", ["init"]),
        ("lab-down", ["lab", "down"]),
        ("plan", ["plan", "--target", "fixed", "--include-doubted"]),
        ("prune", ["prune", "--older-than", "1d"]),
        ("replay", ["replay", "--set", "gap.threshold=2"]),
        ("report-changes", ["report", "changes"]),
        ("report-gaps", ["report", "gaps"]),
        ("report-loop", ["report", "loop"]),
        ("report-run", ["report", "run"]),
        ("report-workers", ["report", "workers"]),
        ("waive", ["waive", "--rule", RULE, "--reason", "ours"]),
        ("waive", ["waive", "--list"]),
        ("withdraw", ["withdraw", "--rule", RULE, "--reason", "wrong"]),
    ],
)
def test_real_output_fits_its_schema(cli, name, arguments):
    for attempt in REJECTED:
        evaluate(**tried(attempt, journal=NOISY))
    evaluate(**tried("plain", target="fixed", health="ok"))
    validate(cli(*arguments, "--json").json, cli("schema", name).json)


def test_the_outputs_that_need_a_whole_scan_fit_their_schemas(cli):
    cli("import", results("before"), target="web")
    validate(cli("report", "drift", "--json").json, cli("schema", "report-drift").json)
    Path("cis.xml").write_text(results("before").read_text().replace("<ident ", f"{CIS}<ident "))
    cli("import", "cis.xml", target="cis")
    by_control = cli("report", "controls", "--json", framework="cis").json
    assert by_control["targets"][0]["controls"]
    validate(by_control, cli("schema", "report-controls").json)
    validate(cli("export", "evidence", "--json", out="evidence").json, cli("schema", "export-evidence").json)


def test_an_event_has_its_own_keys_beside_the_common_ones(cli):
    common = {"schema": 1, "time": "2026-01-01T00:00:00Z", "target": "web", "run": "1"}
    event = msgspec.json.decode(msgspec.json.encode(RuleEnded(RULE, Outcome.FIXED)))
    schema = cli("schema", "event").json
    validate(common | event, schema)
    for half in (common, event):
        with pytest.raises(jsonschema.ValidationError):
            validate(half, schema)


def test_the_docstrings_of_fields_and_enum_members_become_descriptions(cli):
    definitions = cli("schema", "doctor").json["$defs"]
    assert definitions["Finding"]["properties"]["mend"]["description"].startswith("What to do")
    assert "`failed`: A run could not start." in definitions["Status"]["description"]
