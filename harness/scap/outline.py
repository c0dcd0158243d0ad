"""What a content offers, short of its checks: the profiles, and the rules that apply wherever it does."""

from msgspec import Struct

from harness.readers.source import Source
from harness.scap import xml
from harness.scap.content import Content
from harness.scap.xml import Element, local_name


class Outline(Struct, frozen=True):
    profiles: tuple[str, ...]
    unconditional: tuple[str, ...]
    """The rules with an OVAL check, and no platform but the benchmark's."""

    def profiles_named(self, name: str) -> list[str]:
        """oscap takes a whole id, or its end if only one profile has that."""
        return [name] if name in self.profiles else [id_ for id_ in self.profiles if id_.endswith(name)]


def read_outline(*sources: Source) -> Outline:
    """Of a data stream, and perhaps its tailoring."""
    content, profiles = Content(), []

    def take(element: Element) -> None:
        if local_name(element) == "Profile":
            profiles.append(element.get("id", ""))
        content.take(element)

    for source in sources:
        xml.parse(source, code="content_unreadable", tags=Content.TAGS, on_end=take)
    unconditional = (
        rule.id
        for rule in content.rules.values()
        if any(name.startswith("oval:") for name in rule.check_names)
        and not (rule.platforms or any(map(content.platforms.get, rule.groups)))
    )
    return Outline(tuple(dict.fromkeys(profiles)), tuple(unconditional))
