"""A plan, and its file: TOML that a person reviews, and that has no time or id to clutter a diff."""

import hashlib
import json
import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any, Literal

import msgspec
from msgspec import Meta, field
from msgspec.structs import replace

from harness.config import toml
from harness.config.answers import Answers
from harness.config.site import Site
from harness.config.types import Section, Text
from harness.core.text import as_bytes, join_items, one_line
from harness.errors import HarnessError
from harness.readers.source import MIB, read_text
from harness.rollout.classes import StepClass
from harness.target.guard import Needs

WORKER = "plan"
"""The worker of the attempts that `apply` records."""

_SIZE_LIMIT = 32 * MIB
_LONGEST_LINE = 100
_HEADER = """\
# A plan of remediation-harness: the fixes that a twin has proved, in their order.
# `harness apply FILE --check` says what it would do. You may delete a step. One that is edited is refused.
"""

NAME = r"\A\w[\w@:.+-]*\Z"
Name = Annotated[str, Meta(pattern=NAME)]
"""Of a package or a unit."""


class ProvenWith(Section, frozen=True):
    twin: str
    benchmark: str | None = None
    benchmark_version: str | None = None
    profile: str | None = None
    values: dict[str, Any] = {}  # noqa: RUF012
    answers: Answers = field(default_factory=Answers)


class Step(Section, frozen=True, kw_only=True, omit_defaults=True):
    rule: Text
    title: str = ""
    kind: StepClass = field(name="class")
    comes_back: str
    checked: tuple[str, ...] = ()
    never_booted: bool = False
    needs_reboot: bool = False
    written_by: str = ""
    for_answer: bool = False
    exit_code: int = 0
    values: dict[str, str] = {}  # noqa: RUF012
    """The profile's values that the rule's check or its fix takes."""
    installs: tuple[Name, ...] = ()
    removes: tuple[Name, ...] = ()
    reloads: tuple[Name, ...] = ()
    paths: tuple[Annotated[str, Meta(pattern=r"\A/")], ...] = ()
    """The files outside /etc that it changed on the twin."""
    diff: str = ""
    encoding: Literal["utf-8", "latin-1"] = "utf-8"
    """A script that is not UTF-8 has one character for each of its bytes."""
    script: str
    digest: str = ""

    @property
    def code(self) -> str:
        """The script as it is run."""
        return self.script.encode(self.encoding).decode(errors="surrogateescape")

    @property
    def needs(self) -> Needs:
        return Needs(self.paths, self.removes, self.reloads, firewall=self.kind is StepClass.FIREWALL)


class Plan(Section, frozen=True):
    format: Literal[1]
    proven_with: ProvenWith
    steps: Annotated[tuple[Step, ...], Meta(min_length=1)] = field(name="step")

    def digest_of(self, step: Step) -> str:
        """This shows an edit. It is no signature: whoever can write the file can work it out."""
        sealed = msgspec.to_builtins([self.proven_with, replace(step, digest="")])
        return hashlib.sha256(json.dumps(_without_blanks(sealed), sort_keys=True).encode()).hexdigest()[:32]

    def is_edited(self, step: Step) -> bool:
        return step.digest != self.digest_of(step)

    def site_from(self, site: Site) -> Site:
        """Return the site with the plan's values and answers. Raises if it has decided otherwise."""
        proven = Site(self.proven_with.values, self.proven_with.answers)
        differing = [
            f"values.{name}"
            for name, value in site.values_as_text.items()
            if proven.values_as_text.get(name) != value
        ]
        differing += [
            f"answers.{name}"
            for name in site.answers.given
            if getattr(proven.answers, name) != getattr(site.answers, name)
        ]
        if differing:
            message = f"site.toml has another {join_items(differing)} than the plan was proven with"
            raise HarnessError("plan_mismatch", f"{message}; run on the twin again, and make a new plan")
        return replace(site, values=proven.values, answers=proven.answers)


def with_script(step: Step, script: str) -> Step:
    try:
        return replace(step, script=as_bytes(script).decode())
    except UnicodeDecodeError:
        return replace(step, script=as_bytes(script).decode("latin-1"), encoding="latin-1")


def read_plan(file: Path) -> Plan:
    try:
        tables = tomllib.loads(read_text(file, limit=_SIZE_LIMIT, code="plan_invalid"))
        if "proven_with" not in tables:
            raise HarnessError("plan_invalid", f"{file} is not a plan; `harness plan` writes one")
        return msgspec.convert(tables, Plan)
    except msgspec.ValidationError as error:
        raise HarnessError("plan_invalid", f"{file}: {toml.describe_error(str(error))}") from None
    except (ValueError, RecursionError) as error:
        raise HarnessError("plan_invalid", f"{file} is not valid TOML: {error}") from None


def as_text(plan: Plan, left_out: list[str]) -> str:
    """Return the file. A library's writer would double every backslash in a script, or change its bytes."""
    lines = [_HEADER.rstrip(), *(f"# Left out: {_escaped(one_line(why))}" for why in left_out)]
    lines += [f"format = {plan.format}", "", "[proven_with]", *_pairs(plan.proven_with)]
    for step in plan.steps:
        lines += ["", "[[step]]", *_pairs(step)]
    return "\n".join(lines) + "\n"


def _pairs(struct: msgspec.Struct) -> Iterator[str]:
    for key, value in _without_blanks(msgspec.to_builtins(struct)).items():
        if isinstance(value, dict):
            yield from (f"{key}.{_key(name)} = {_value(each)}" for name, each in value.items())
        else:
            yield f"{key} = {_value(value)}"


def _without_blanks(value: Any) -> Any:
    """Leave out what is not set, so that a field which a later release adds changes no digest."""
    if isinstance(value, Mapping):
        return {key: _without_blanks(each) for key, each in value.items() if each is not None}
    if isinstance(value, list | tuple):
        return [_without_blanks(each) for each in value]
    return value


def _key(name: str) -> str:
    return name if name.isascii() and name.isidentifier() else _quoted(name)


def _value(value: object) -> str:
    if isinstance(value, list):
        items = [_quoted(each) if isinstance(each, str) else _value(each) for each in value]
        if len(", ".join(items)) <= _LONGEST_LINE:
            return f"[{', '.join(items)}]"
        return "[\n" + "".join(f"    {item},\n" for item in items) + "]"
    if not isinstance(value, str):
        return str(value).lower()
    if "\n" not in value:
        return _quoted(value)
    if "'''" not in value and value.replace("\n", "").replace("\t", "").isprintable():
        return f"'''\n{value}'''"
    return '"""\n' + "\n".join(map(_escaped, value.split("\n"))) + '"""'


def _quoted(text: str) -> str:
    return f'"{_escaped(text)}"'


def _escaped(text: str) -> str:
    """Spell out whatever could hide from a reviewer, such as a control character or a change of direction."""
    text = text.replace("\\", "\\\\").replace('"', '\\"')
    return "".join(each if each.isprintable() else f"\\U{ord(each):08x}" for each in text)
