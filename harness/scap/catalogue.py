"""What a benchmark says of its rules that only a checklist needs: CCIs, weights, discussion and fix text."""

import re
from collections.abc import Mapping

from msgspec import Struct
from msgspec.structs import replace

from harness.readers.source import Source
from harness.scap import xml
from harness.scap.content import aliases_of, read_rule
from harness.scap.namespaces import xccdf_tags
from harness.scap.xml import Element, ancestor, block_text_of, local_name, text_of

_CCI = re.compile(r"CCI-\d{6}")
# DISA keeps several fields in one description, as escaped markup.
_DISCUSSION = re.compile(r"<VulnDiscussion>(.*?)</VulnDiscussion>", re.DOTALL)


class RuleDetails(Struct, frozen=True, kw_only=True):
    """A rule as its benchmark describes it."""

    aliases: tuple[str, ...] = ()
    ccis: tuple[str, ...] = ()
    severity: str = "unknown"
    weight: str = ""
    group: str = ""
    """The id of the group around it, which in DISA's content ends in the V- number."""
    group_title: str = ""
    discussion: str = ""
    fix_text: str = ""


class Catalogue(Struct, frozen=True):
    title: str = ""
    release: str = ""
    rules: Mapping[str, RuleDetails] = {}


def read_catalogue(source: Source) -> Catalogue:
    """Read content, or results. Results without their benchmark still give ids and severities."""
    rules: dict[str, RuleDetails] = {}
    benchmarks: list[Element] = []

    def take(element: Element) -> None:
        match local_name(element):
            case "Rule":
                rules[element.get("id", "")] = details_of_rule(element)
                element.clear()
            case "rule-result":
                rules.setdefault(element.get("idref", ""), _details(element))
            case "Benchmark":
                benchmarks.append(element)

    tags = xccdf_tags("Rule", "rule-result", "Benchmark")
    xml.parse(source, code="content_unreadable", tags=tags, on_end=take, mend=True)
    if not benchmarks:
        return Catalogue(rules=rules)
    return Catalogue(
        title=text_of(benchmarks[0].find("{*}title")),
        release=text_of(benchmarks[0].find("{*}plain-text[@id='release-info']")),
        rules=rules,
    )


def _details(element: Element) -> RuleDetails:
    """What can be read from a Rule and a rule-result alike."""
    cited = [text_of(child) for child in element.iterchildren("{*}ident", "{*}reference")]
    ccis = [name for name in cited if _CCI.fullmatch(name)]
    return RuleDetails(
        aliases=tuple(aliases_of(element)),
        ccis=tuple(dict.fromkeys(ccis)),
        severity=element.get("severity", "unknown"),
        weight=element.get("weight", ""),
    )


def details_of_rule(element: Element) -> RuleDetails:
    rule = read_rule(element)
    details = replace(
        _details(element),
        aliases=rule.aliases,
        discussion=_discussion(rule.description),
        fix_text=block_text_of(element.find("{*}fixtext")),
    )
    group = ancestor(element, "{*}Group")
    if group is None:
        return details
    return replace(details, group=group.get("id", ""), group_title=text_of(group.find("{*}title")))


def _discussion(description: str) -> str:
    if discussion := _DISCUSSION.search(description):
        return discussion[1]
    return description
