"""What a content offers, short of its checks: the profiles, and the rules that apply wherever it does."""

from msgspec import Struct

from harness.readers.source import Source
from harness.scap import xml
from harness.scap.content import Content, Rule
from harness.scap.xml import Element, local_name


class Outline(Struct, frozen=True):
    profiles: tuple[str, ...]
    unconditional: tuple[str, ...]
    """The rules with an OVAL check, and no platform but the benchmark's."""

    def profiles_named(self, name: str) -> list[str]:
        """oscap takes a whole id, or its end if only one profile has that."""
        if name in self.profiles:
            return [name]
        return [id_ for id_ in self.profiles if id_.endswith(name)]


def read_outline(*sources: Source) -> Outline:
    """Of a data stream, and perhaps its tailoring."""
    content = Content()
    profiles: list[str] = []

    def take(element: Element) -> None:
        id_ = element.get("id", "")
        # A tailoring may define a profile again, under the same id.
        if local_name(element) == "Profile" and id_ not in profiles:
            profiles.append(id_)
        content.take(element)

    for source in sources:
        xml.parse(source, code="content_unreadable", tags=Content.TAGS, on_end=take)
    unconditional = [rule.id for rule in content.rules.values() if _is_unconditional(rule, content)]
    return Outline(tuple(profiles), tuple(unconditional))


def _is_unconditional(rule: Rule, content: Content) -> bool:
    if rule.platforms:
        return False
    for group in rule.groups:
        if content.platforms.get(group):
            return False
    return any(name.startswith("oval:") for name in rule.check_names)
