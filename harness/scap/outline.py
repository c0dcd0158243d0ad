"""What a content offers, short of its checks: the profiles, and the rules that each selects."""

from collections import defaultdict
from collections.abc import Collection, Iterable

from msgspec import Struct

from harness.readers.source import Source
from harness.scap import xml
from harness.scap.content import Content, Rule
from harness.scap.xml import Element, is_true, tag_prefix


class _Profile(Struct, frozen=True):
    extends: str | None
    selections: dict[str, bool]


class Outline(Struct, frozen=True):
    content: Content
    definitions: dict[str, _Profile]
    """Each profile, by its id."""

    @property
    def profiles(self) -> tuple[str, ...]:
        return tuple(self.definitions)

    @property
    def profile_names(self) -> list[str]:
        """As people give them."""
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
            for profile in self._lineage(self.profiles_named(name)[0]):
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

    def _lineage(self, id_: str | None) -> list[_Profile]:
        """The oldest ancestor first."""
        lineage: dict[str, _Profile] = {}
        while id_ in self.definitions and id_ not in lineage:
            lineage[id_] = self.definitions[id_]
            id_ = lineage[id_].extends
        return list(reversed(lineage.values()))


def profiles_named(name: str, ids: Collection[str]) -> list[str]:
    """oscap takes a whole id, or its end if only one profile has that."""
    if name in ids:
        return [name]
    return [id_ for id_ in ids if id_.endswith(name)]


def read_outline(*sources: Source) -> Outline:
    """Of a data stream, and perhaps its tailoring."""
    content = Content()
    for source in sources:
        xml.parse(source, code="content_unreadable", tags=Content.TAGS, on_end=content.take)
    return outline_of(content, content.profiles)


def outline_of(content: Content, profiles: Iterable[Element]) -> Outline:
    definitions: dict[str, _Profile] = {}
    for element in profiles:
        id_ = element.get("id", "")
        definitions[id_] = _read_profile(element, definitions.get(id_))
    return Outline(content, definitions)


def _read_profile(element: Element, namesake: _Profile | None) -> _Profile:
    selections = {}
    for select in element.iterchildren(f"{tag_prefix(element)}select"):
        selections[select.get("idref", "")] = is_true(select, "selected")
    # A tailoring may define a profile again, under the same id.
    if namesake and element.get("extends") == element.get("id"):
        return _Profile(namesake.extends, namesake.selections | selections)
    return _Profile(element.get("extends"), selections)


def _is_unconditional(rule: Rule, content: Content) -> bool:
    if rule.platforms:
        return False
    for group in rule.groups:
        if content.platforms.get(group):
            return False
    return any(name.startswith("oval:") for name in rule.check_names)
