"""Reading a scenario from a file or a preset, and from `--set`."""

import json
import os
import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, get_args

import msgspec
from msgspec.structs import replace

from harness.config import in_toml_words
from harness.errors import HarnessError
from harness.readers.source import MIB, read_text
from harness.tuning.replay.clamps import ClampKind, canonical, signature_of
from harness.tuning.replay.scenario import InterventionMode, OnRegression, Order, Scenario

SETTABLE_KEYS = (
    "gap.threshold",
    "architect.every",
    "journal.priority",
    "journal.ignore",
    "policy.order",
    "policy.on_regression",
)

_PRESETS = Path(__file__).with_name("presets")

# msgspec refuses any other value for these keys, and does not say which it would take. Nor does its error
# give the key, other than in the message.
_CHOICES = {
    "order": get_args(Order),
    "on_regression": get_args(OnRegression),
    "mode": get_args(InterventionMode),
    "target_kind": tuple(ClampKind),
}
_BAD_CHOICE = re.compile(r"\S*\.(?P<key>\w+): Invalid enum value")


def presets() -> list[str]:
    return sorted(file.stem for file in _PRESETS.glob("*.toml"))


def load(source: str | None, assignments: Sequence[str] = ()) -> Scenario:
    """`source` is a file or a preset's name. Each assignment is `KEY=VALUE`, and outranks it."""
    tables = {}
    if source is not None:
        tables = _read(_path_of(source))
        # Checked by itself first, so that a fault of the file is not blamed on `--set`.
        _convert(tables, origin=source)
    for assignment in assignments:
        _assign(tables, assignment)
    return _signed(_convert(tables, origin="--set"))


def _path_of(source: str) -> str:
    # Unlike `Path.exists`, `lexists` does not raise for a name that is too long.
    if source == "-" or os.path.lexists(source):
        return source
    if source not in presets():
        raise _invalid(f"{source} is neither a file nor one of the presets {', '.join(presets())}")
    return str(_PRESETS / f"{source}.toml")


def _read(path: str) -> dict[str, Any]:
    text = read_text(path, limit=MIB, code="scenario_invalid")
    try:
        tables = _parse(text)
    except (ValueError, RecursionError) as error:
        raise _invalid(f"{path} is not valid TOML or JSON: {error}") from None
    _nest_dotted_keys(tables, path)
    return tables


def _parse(text: str) -> dict[str, Any]:
    if text.lstrip().startswith("{"):  # No TOML file starts so.
        return dict(json.loads(text))
    return tomllib.loads(text)


def _nest_dotted_keys(tables: dict[str, Any], path: str) -> None:
    # JSON has no dotted keys of its own, and `gap.threshold` is how the docs and the manifest spell one.
    dotted_keys = [key for key in tables if "." in key]
    for key in dotted_keys:
        table_name, _, name = key.partition(".")
        table = tables.setdefault(table_name, {})
        if not isinstance(table, dict) or name in table:
            raise _invalid(f"{path}: {key} collides with what is given under {table_name}; keep one")
        table[name] = tables.pop(key)


def _assign(tables: dict[str, Any], assignment: str) -> None:
    key, equals, text = assignment.partition("=")
    key = key.strip()
    if not equals or key not in SETTABLE_KEYS:
        raise _invalid(f"--set {assignment}: give KEY=VALUE, with one of the keys {', '.join(SETTABLE_KEYS)}")
    table_name, name = key.split(".")
    tables.setdefault(table_name, {})[name] = _toml_value(text.strip())


def _toml_value(text: str) -> object:
    try:
        return tomllib.loads(f"value = {text}")["value"]
    except (ValueError, RecursionError):
        return text  # A bare word needs no quotes.


def _convert(tables: dict[str, Any], origin: str) -> Scenario:
    try:
        return msgspec.convert(tables, Scenario)
    except UnicodeEncodeError as error:
        raise _invalid(f"{origin}: {error.object!r} is not UTF-8") from None
    except msgspec.ValidationError as error:
        problem = in_toml_words(str(error))
        bad_choice = _BAD_CHOICE.match(problem)
        if bad_choice and bad_choice["key"] in _CHOICES:
            problem += f"; give one of {', '.join(_CHOICES[bad_choice['key']])}"
        raise _invalid(f"{origin}: {problem}") from None


def _signed(scenario: Scenario) -> Scenario:
    """With its intervention in one order and under its signature, or else with none at all."""
    intervention = scenario.intervention
    if intervention is None or not intervention.targets:
        return replace(scenario, intervention=None)
    targets = canonical(intervention.targets)
    return replace(
        scenario, intervention=replace(intervention, targets=targets, signature=signature_of(targets))
    )


def _invalid(message: str) -> HarnessError:
    return HarnessError("scenario_invalid", message)
