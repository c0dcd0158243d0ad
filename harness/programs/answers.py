"""How a site's answer is put in force on a host, and which rules it is about.

An answer belongs to a file and a line, and never to a rule: it is about every rule that reads that line.
Such a rule counts as failing until the answer is in force, which so gets all the checks of any other fix.
"""

import hashlib
import re
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase

from msgspec import Struct

from harness.config.answers import Answers
from harness.core.effective import Effective, InForce
from harness.core.text import as_bytes, clip, one_line
from harness.oval import ssg_conventions
from harness.oval.failing_tests import as_line_test
from harness.oval.line_matcher import LineMatcher
from harness.oval.samples import last_line
from harness.oval.tree import tests_of, trees_of
from harness.oval.variables import values_of
from harness.programs.edits import Edit
from harness.programs.reader import HostReader
from harness.scap.oval import Test
from harness.scap.results import Results
from harness.scap.rule_results import RuleResult

_DIGEST_LENGTH = 12
_LONGEST_VALUE = 200
_SHEBANG = "#!/bin/bash\n"


class Place(Struct, frozen=True):
    """A file that a rule reads, and a line that it looks for there."""

    path: str
    line: str


class Topic(ABC):
    """One thing that a site can answer, for one program."""

    program: str
    keys: tuple[str, ...]
    """Its keys in `[answers]`. Topics with the same first key are asked as one question."""
    question: str
    globs: Sequence[str]
    line_start = ""
    """A pattern for the start of the line."""
    units: tuple[str, ...] = ()
    """The services that cannot run without the answer."""
    enabled_unit: str | None = None
    """It is also about every rule that wants this unit enabled."""
    must_come_first = False
    """Whether the content's own script would do harm without the answer."""

    @abstractmethod
    def wanted(self, answers: Answers) -> Mapping[str, str]:
        """Return the settings that the answers ask for, or none if they leave this topic open."""

    @abstractmethod
    def current(self, place: Place, answers: Answers, host: HostReader) -> Mapping[str, str]:
        """Return those settings as the host has them."""

    @abstractmethod
    def edits(self, place: Place, answers: Answers) -> list[Edit]:
        """Return the fix that puts the answers in force."""

    def describe_host(self, place: Place, host: HostReader) -> str:
        """Say what the host has now, for whoever is to answer."""
        current = self.current(place, Answers(), host)
        settings = [f"{name} = {_brief(value)}" for name, value in current.items() if value]
        return "; ".join(settings) or f"{place.path} has no such setting"

    def doubts(self, answers: Answers, host: HostReader) -> list[str]:
        """Return what looks like a mistake in the answers, though it need not be one."""
        return []

    def obstacle(self, place: Place, host: HostReader) -> str | None:
        """Return why no answer can satisfy a rule that reads this place, if that is so."""
        return None


class Subject(Struct, frozen=True):
    """The topic that a rule is about, and where it looks for it."""

    topic: Topic
    place: Place

    def unmet(self, answers: Answers, host: HostReader) -> Effective | None:
        """Return the first setting that the answers ask for and the host lacks."""
        wanted = self.topic.wanted(answers)
        if not wanted or self.topic.obstacle(self.place, host):
            return None
        current = self.topic.current(self.place, answers, host)
        for name, value in wanted.items():
            if current.get(name) != value:
                found = _brief(current.get(name, "")) or None
                return Effective(
                    InForce.UNMET, self.topic.program, name, _brief(value), found, by_answer=True
                )
        return None


def subject_among(topics: Sequence[Topic], results: Results, rule: RuleResult) -> Subject | None:
    """Return the first of the topics whose line the rule's check reads."""
    tests = tests_of(trees_of(results, rule)) if topics else []
    for test in tests:
        for topic in topics:
            if topic.enabled_unit in _units_wanted(test):
                return Subject(topic, Place("", ""))
        line_test = as_line_test(test, tests)
        matcher = LineMatcher(line_test) if line_test else None
        if matcher is None or matcher.path is None:
            continue
        for topic in topics:
            if not any(fnmatchcase(matcher.path, glob) for glob in topic.globs):
                continue
            example = matcher.example()
            line = last_line(example.text) if example else ""
            if re.match(topic.line_start, line.strip(), re.IGNORECASE):
                return Subject(topic, Place(matcher.path, line))
    return None


def _units_wanted(test: Test) -> list[str]:
    if ssg_conventions.asks_for_enabled_unit(test.object) and not ssg_conventions.asks_for_disabled_unit(
        test, want=True
    ):
        return [unit for state in test.states for entity in state.entities for unit in values_of(entity)]
    return []


def digest(text: str) -> str:
    """Return what stands for a secret or a long text when two are compared."""
    return f"sha256 {hashlib.sha256(as_bytes(text.strip())).hexdigest()[:_DIGEST_LENGTH]}"


def secret(variable: str) -> str:
    """Return the shell word for a secret. A script that is stored has only its name."""
    return f'"${{{variable}:?}}"'


def with_secrets(script: str, secrets: Mapping[str, str]) -> str:
    """Return a derived script as it is sent to the host, with the secrets that it uses."""
    used = [f"{name}={shlex.quote(value)}\n" for name, value in secrets.items() if secret(name) in script]
    if not script.startswith(_SHEBANG):
        return script
    return _SHEBANG + "".join(used) + script.removeprefix(_SHEBANG)


def _brief(value: str) -> str:
    return clip(one_line(value), _LONGEST_VALUE)
