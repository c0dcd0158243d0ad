"""What is left for people to decide, as lines of `site.toml` that are ready to fill in.

Prose begins with `##` and a line to fill in with `#`, so the text changes nothing until somebody edits it.
"""

import json
import textwrap
from collections.abc import Iterable, Iterator, Sequence

from msgspec import Struct
from msgspec.structs import replace

from harness.config.answers import KEYS, Answers
from harness.core import events
from harness.core.events import RuleEnded
from harness.core.names import short_name
from harness.core.survey import summary
from harness.core.text import clip, join_items, one_line, pluralize
from harness.oval.ssg_conventions import CHOICE_VALUES
from harness.reports.rules import RuleReport
from harness.reports.target import TargetReport
from harness.store.history import History

_NO_FIX = "No fix was kept. Will you remove the cause, or waive this?"
_WIDTH = 107
_MOST_CHOICES = 8
_LONGEST_VALUE = 60


class Option(Struct, frozen=True):
    """A key that would settle a question."""

    key: str
    """As `answers.banner`, `values.ID`, `allow.RULE` or `waiver.RULE`."""
    valid: str = ""
    value: str = '""'
    """What stands after the `=` until it is filled in, as TOML."""


class Way(Struct, frozen=True):
    """One way to settle a question. It takes all of its options, unless their `valid` says otherwise."""

    purpose: str
    options: tuple[Option, ...]


class OpenQuestion(Struct, frozen=True, kw_only=True):
    """One cause that holds up some rules. The fields are its keys in JSON."""

    key: str
    """The first option of the first way."""
    rules: tuple[str, ...]
    targets: tuple[str, ...]
    question: str
    why: tuple[str, ...]
    host: tuple[str, ...]
    """What the host has now."""
    scanner_wanted: tuple[str, ...]
    """Why the scanner rejected an answer or a script."""
    ways: tuple[Way, ...]


class _Ask(Struct, frozen=True):
    """What one rule asks on one target."""

    causes: frozenset[str]
    """Rules that share one of these are asked about together."""
    question: str
    why: str
    ways: tuple[Way, ...] = ()
    host: str = ""
    is_waivable: bool = True
    """Whether a waiver of its rules has yet to be offered."""


def of_target(history: History, report: TargetReport, answers: Answers) -> list[tuple[_Ask, OpenQuestion]]:
    """Return a question for each rule that is open and not waived."""
    endings = _latest_endings(history, report.target)
    asked = []
    for rule in report.rules:
        if rule.is_waived or not (rule.after and rule.after.is_open):
            continue
        ended = endings.get(rule.rule)
        ask = _ask(rule, ended, answers)
        explanation = rule.explanation or (ended and ended.explanation) or ""
        was_rejected = any(each.scan.result and each.scan.result.is_open for each in rule.attempts)
        host = ask.host or (rule.effective.in_words if rule.effective and rule.effective.setting else "")
        question = OpenQuestion(
            key="",
            rules=(short_name(rule.rule),),
            targets=(report.target,),
            question=ask.question,
            why=(ask.why,),
            host=(host or ("" if was_rejected else explanation),),
            scanner_wanted=(explanation if was_rejected else "",),
            ways=ask.ways,
        )
        asked.append((ask, question))
    return asked


def merge(asked: Iterable[tuple[_Ask, OpenQuestion]]) -> list[OpenQuestion]:
    """Make one question of those that share a cause, and offer a waiver in each. Answers come first."""
    groups: list[list[tuple[_Ask, OpenQuestion]]] = []
    for ask, question in asked:
        group = next((each for each in groups if any(ask.causes & other.causes for other, _ in each)), None)
        if group is None:
            groups.append(group := [])
        group.append((ask, question))
    merged = [
        _merge_group([question for _, question in group], [ask for ask, _ in group]) for group in groups
    ]
    return sorted(merged, key=lambda question: not question.key.startswith("answers."))


def as_toml(questions: Sequence[OpenQuestion], *, name_targets: bool) -> str:
    if not questions:
        return "## Nothing is left to decide."
    start = (
        f"{pluralize(len(questions), 'question')}. For each, choose one way, take the # off the lines that "
        "you need, and fill them in. Then run again. site.toml may have [answers] and [values] only once."
    )
    blocks = ["\n".join(_prose(start))]
    for number, question in enumerate(questions, start=1):
        blocks.append("\n".join(_question_lines(number, question, name_targets=name_targets)))
    return "\n\n".join(blocks)


def _latest_endings(history: History, target: str) -> dict[str, RuleEnded]:
    """Return how each rule's last real turn ended, in whichever run that was."""
    endings = {}
    for run in history.runs.ids(target):
        for logged in history.runs.events(run, kinds=["rule_ended"]):
            assert isinstance(logged.event, RuleEnded)
            if logged.event.outcome is not events.Outcome.NOT_REACHED:
                endings[logged.event.rule] = logged.event
    return endings


def _ask(rule: RuleReport, ended: RuleEnded | None, answers: Answers) -> _Ask:
    name = short_name(rule.rule)
    found = (ended and ended.question) or events.Question()
    if ended is None or ended.outcome in (events.Outcome.FIXED, events.Outcome.CURED, events.Outcome.WAIVED):
        why = "No run has tried to fix this since it began to fail. `harness run` may need no help."
        return _Ask(frozenset([why]), "Is this to be fixed by a run, or waived?", why)
    why = rule.needs_person or found.needs_person or ended.reason
    if ended.conflicts_with:
        return _about_conflict(name, short_name(ended.conflicts_with), why, found)
    if found.obstacle:
        return _Ask(frozenset([found.obstacle]), _NO_FIX, found.obstacle)
    values = _value_way(found)
    if not found.losses and (choices := _choice_ways(found)):
        causes = frozenset(found.values.keys() & CHOICE_VALUES.keys())
        return _Ask(causes, "Which of the rival programs does the site use?", why, choices)
    if found.losses:
        allow = Way("To consent", (Option(f"allow.{name}"),))
        change = (_answer_way(found.keys, answers),) if found.keys else values
        question = f"May a fix {summary(found.losses)}?"
        return _Ask(
            frozenset(found.losses),
            question,
            "The host shows that it is in use or was set on purpose, so the fix was reverted.",
            (allow, *change),
            found.host,
        )
    if found.keys:
        return _Ask(
            frozenset(found.keys[:1]), found.text, why, (_answer_way(found.keys, answers),), found.host
        )
    return _Ask(frozenset([why]), _NO_FIX, why, values)


def _about_conflict(rule: str, other: str, why: str, found: events.Question) -> _Ask:
    ways = list(_choice_ways(found))
    ways.append(Way(f"To keep {other}", (Option(f"waiver.{rule}"),)))
    ways.append(Way(f"To give up {other}", (Option(f"waiver.{other}"), Option(f"allow.{rule}"))))
    question = f"Which gives way, {rule} or {other}?"
    causes = frozenset([f"conflict with {other}", *(found.values.keys() & CHOICE_VALUES.keys())])
    return _Ask(causes, question, why, tuple(ways), is_waivable=False)


def _choice_ways(found: events.Question) -> tuple[Way, ...]:
    keys = [choice.key for id_, choice in CHOICE_VALUES.items() if id_ in found.values]
    return tuple(
        Way("To tell the content which one you use", (Option(f"answers.{key}", KEYS[key].valid),))
        for key in keys
    )


def _answer_way(keys: Sequence[str], answers: Answers) -> Way:
    options = []
    for key in keys:
        given = getattr(answers, key)
        if "-----BEGIN" in str(given):  # It would be masked, like all that looks like a key.
            continue
        blank = "[]" if KEYS[key].is_list else '""'
        options.append(Option(f"answers.{key}", KEYS[key].valid, blank if given is None else _as_toml(given)))
    return Way("To change the answer" if set(keys) & set(answers.given) else "To answer", tuple(options))


def _value_way(found: events.Question) -> tuple[Way, ...]:
    options = []
    for id_, value in found.values.items():
        choices = [clip(one_line(each), _LONGEST_VALUE) for each in found.choices.get(id_, ())]
        valid = f"the content offers {join_items(choices, _MOST_CHOICES) or 'no other'}"
        options.append(Option(f"values.{id_}", valid, _as_toml(value)))
    return (Way("To have the rule check for another value", tuple(options)),) if options else ()


def _merge_group(questions: Sequence[OpenQuestion], asks: Sequence[_Ask]) -> OpenQuestion:
    def joined(field: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(text for each in questions for text in getattr(each, field) if text))

    options: dict[str, dict[Option, None]] = {}
    for way in (way for question in questions for way in question.ways):
        options.setdefault(way.purpose, {}).update(dict.fromkeys(way.options))
    ways = [Way(purpose, tuple(each)) for purpose, each in options.items()]
    waivable = [each.rules[0] for each, ask in zip(questions, asks, strict=True) if ask.is_waivable]
    if waivable:
        ways.append(Way("To waive", tuple(Option(f"waiver.{rule}") for rule in dict.fromkeys(waivable))))
    fields = {field: joined(field) for field in ("rules", "targets", "why", "host", "scanner_wanted")}
    return replace(questions[0], key=ways[0].options[0].key, ways=tuple(ways), **fields)


def _question_lines(number: int, question: OpenQuestion, *, name_targets: bool) -> Iterator[str]:
    yield from _prose(f"{number}. {question.question}")
    facts = {
        "Rules": [", ".join(question.rules)],
        "Targets": [", ".join(question.targets)] if name_targets else [],
        "Why": question.why,
        "The host": question.host,
        "The scanner": question.scanner_wanted,
    }
    for label, texts in facts.items():
        for text in texts:
            yield from _prose(f"{label}: {text}", indent="   ")
    for index, way in enumerate(question.ways):
        purpose = way.purpose if index == 0 else f"Or {way.purpose[0].lower()}{way.purpose[1:]}"
        yield from _prose(f"{purpose}:")
        yield from _way_lines(way, question.targets if name_targets else ())


def _way_lines(way: Way, targets: Sequence[str]) -> Iterator[str]:
    last_table = None
    for option in way.options:
        table, _, name = option.key.partition(".")
        if table in ("allow", "waiver"):
            yield from (f"# [[{table}]]", f"# rule = {_as_toml(name)}", '# reason = ""')
            if targets:
                yield f"# targets = {_as_toml(targets)}"
            continue
        if table != last_table:
            yield f"# [{table}]"
        last_table = table
        key = name if name.replace("-", "_").isidentifier() else _as_toml(name)
        yield f"# {key} = {option.value}    # {option.valid[0].upper()}{option.valid[1:]}."


def _prose(text: str, indent: str = "") -> list[str]:
    lines = textwrap.wrap(
        one_line(text),
        _WIDTH,
        initial_indent=indent,
        subsequent_indent=indent * 2,
        break_long_words=False,
        break_on_hyphens=False,
    )
    return [f"## {line}" for line in lines]


def _as_toml(value: object) -> str:
    """JSON's strings, numbers and lists are TOML's too."""
    return json.dumps(value, ensure_ascii=False)
