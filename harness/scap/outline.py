"""The profiles of some content, the rules that each selects, and a digest of what each rule checks."""

import hashlib
from collections import defaultdict
from collections.abc import Collection, Iterable

from msgspec import Struct

from harness.readers.source import Source
from harness.scap import xml
from harness.scap.content import Content, Rule
from harness.scap.results import Results
from harness.scap.rule_results import CheckRef, RuleResult
from harness.scap.xml import Element, is_true, local_name, tag_prefix

_DIGEST_LENGTH = 16
# These change with the wording or the release, and decide nothing.
_IGNORED_ATTRIBUTES = ("version", "comment", "deprecated")
_IGNORED_ELEMENTS = ("metadata", "notes")


class _Profile(Struct, frozen=True):
    extends: str | None
    selections: dict[str, bool]


class Outline(Struct, frozen=True):
    """The profiles of some content, and the rules that each selects."""

    content: Content
    definitions: dict[str, _Profile]
    """Each profile, by its id."""

    @property
    def profiles(self) -> tuple[str, ...]:
        return tuple(self.definitions)

    @property
    def profile_names(self) -> list[str]:
        """The profiles' short names, as people type them."""
        return [id_.rpartition("_profile_")[2] for id_ in self.definitions]

    @property
    def unconditional(self) -> list[str]:
        """The rules with an OVAL check, and no platform but the benchmark's."""
        return [rule.id for rule in self.content.rules.values() if _is_unconditional(rule, self.content)]

    def profiles_named(self, name: str) -> list[str]:
        return profiles_named(name, self.profiles)

    def selected_by(self, name: str | None) -> list[Rule]:
        selections = dict.fromkeys(self.content.unselected, False)
        if name:
            for profile in self._ancestry(self.profiles_named(name)[0]):
                selections |= profile.selections
        selected = []
        for rule in self.content.rules.values():
            if all(selections.get(id_, True) for id_ in (rule.id, *rule.groups)):
                selected.append(rule)
        return selected

    def one_for_each_platform(self, name: str | None) -> list[str]:
        """Return a rule of the profile for each platform that its rules need, the most needed first."""
        rules = defaultdict(list)
        for rule in self.selected_by(name):
            of_groups = [
                platform for group in rule.groups for platform in self.content.platforms.get(group, ())
            ]
            platforms = {*rule.platforms, *of_groups}
            for platform in sorted(platforms):
                rules[platform].append((len(platforms), rule.id))
        # The rule with the fewest other platforms is the likeliest to hang on this one alone.
        return list(dict.fromkeys(min(each)[1] for each in sorted(rules.values(), key=len, reverse=True)))

    def _ancestry(self, id_: str | None) -> list[_Profile]:
        """Return the profile and those that it extends, oldest first."""
        lineage: dict[str, _Profile] = {}
        while id_ in self.definitions and id_ not in lineage:
            lineage[id_] = self.definitions[id_]
            id_ = lineage[id_].extends
        return list(reversed(lineage.values()))


def profiles_named(name: str, ids: Collection[str]) -> list[str]:
    """Return the profiles that a name could mean. oscap takes a whole id, or an end that only one id has."""
    if name in ids:
        return [name]
    return [id_ for id_ in ids if id_.endswith(name)]


def read_outline(*sources: Source) -> Outline:
    """Read the outline of a data stream, and of its tailoring if one is given."""
    content = Content()
    for source in sources:
        xml.parse(source, code="content_unreadable", tags=Content.TAGS, on_end=content.add_element)
    return outline_of(content, content.profiles)


def outline_of(content: Content, profiles: Iterable[Element]) -> Outline:
    definitions: dict[str, _Profile] = {}
    for element in profiles:
        id_ = element.get("id", "")
        definitions[id_] = _read_profile(element, definitions.get(id_))
    return Outline(content, definitions)


class CheckDigests:
    """Digests of what rules check, to tell a change of the content from a change of the host."""

    def __init__(self, results: Results) -> None:
        self._results = results
        self._sources = {id_: report.sources() for id_, report in results.oval.items()}

    def of(self, rule: RuleResult) -> str | None:
        """Return the rule's digest, or None unless the results include its checks, as only an ARF does."""
        if not rule.checks:
            return None
        digest = hashlib.sha256()
        for check in rule.checks:
            tokens = self._check_tokens(check)
            if not tokens:
                return None
            digest.update(ascii((check.negate, tokens)).encode())
        return digest.hexdigest()[:_DIGEST_LENGTH]

    def _check_tokens(self, check: CheckRef) -> list[str]:
        """Return a check's script, or the tokens of its OVAL definition and of all that it refers to."""
        if script := self._results.check_scripts.get(check.href):
            return [script]
        sources = self._sources.get(check.href.removeprefix("#"), {})
        tokens = []
        seen = set()
        pending = [check.name or ""]
        while pending:
            id_ = pending.pop()
            if id_ in sources and id_ not in seen:
                seen.add(id_)
                own_tokens = _element_tokens(sources[id_])
                tokens += own_tokens
                pending += own_tokens  # OVAL refers in many ways, and each is an attribute or a text.
        return tokens


def _read_profile(element: Element, earlier: _Profile | None) -> _Profile:
    selections = {}
    for select in element.iterchildren(f"{tag_prefix(element)}select"):
        selections[select.get("idref", "")] = is_true(select, "selected")
    # A tailoring may define a profile again, under the same id.
    if earlier and element.get("extends") == element.get("id"):
        return _Profile(earlier.extends, earlier.selections | selections)
    return _Profile(element.get("extends"), selections)


def _is_unconditional(rule: Rule, content: Content) -> bool:
    if rule.platforms:
        return False
    for group in rule.groups:
        if content.platforms.get(group):
            return False
    return any(name.startswith("oval:") for name in rule.check_names)


def _element_tokens(element: Element) -> list[str]:
    tokens = [local_name(element), (element.text or "").strip()]
    for name, value in sorted(element.items()):
        if name not in _IGNORED_ATTRIBUTES:
            tokens += [name, value]
    for child in element:
        if local_name(child) not in _IGNORED_ELEMENTS:
            tokens += _element_tokens(child)
    return tokens
