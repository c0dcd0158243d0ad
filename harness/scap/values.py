"""Set the content's values, through a tailoring that is made for the purpose or added to."""

import copy
import re
from collections.abc import Mapping

from lxml import etree
from msgspec import Struct

from harness.core.names import short_value_id
from harness.core.text import closest_hint
from harness.errors import HarnessError
from harness.scap.outline import profiles_named
from harness.scap.xml import Element, tag_prefix, xccdf_tags

_OWN = "xccdf_remediation-harness"
_TIME = "1970-01-01T00:00:00"
"""The schema asks for one. It is fixed so that the same values always give the same file."""
_TYPES = {"number": r"[+-]?\d+(?:\.\d+)?", "boolean": "true|false|0|1"}
_ACTIVE_IN_A_SHELL = re.compile(r"""['"`\n]|\$[({]|\\$""")


class Values(Struct, frozen=True):
    """Values by their short ids."""

    chosen: Mapping[str, str] = {}
    """Each must be in the content."""
    implied: Mapping[str, str] = {}
    """They follow from the site's answers, and count only where the content can take them."""


def tailoring_with(
    values: Values, stream: Element, tailoring: Element | None, profile: str | None
) -> Element | None:
    """Return the tailoring with the values set in its profile, or else a new one that has only them."""
    by_id = _resolve(values, stream)
    if not by_id:
        return tailoring
    tailored = _new_tailoring(stream, profile) if tailoring is None else copy.deepcopy(tailoring)
    ns = tag_prefix(tailored)
    profiles = list(tailored.iter(f"{ns}Profile"))
    element = next((each for each in profiles if each.get("id") == profile), profiles[0])
    for old in list(element.iterchildren(f"{ns}set-value", f"{ns}refine-value")):
        # A refinement may also change the operator, which stays.
        if old.get("idref") in by_id and old.get("operator") is None:
            element.remove(old)
    # The schema has these after the settings.
    end = next(element.iterchildren(f"{ns}metadata", f"{ns}signature"), None)
    for id_, text in sorted(by_id.items()):
        setting = etree.SubElement(element, f"{ns}set-value", idref=id_)
        setting.text = text
        if end is not None:
            end.addprevious(setting)
    etree.indent(tailored)
    return tailored


def _resolve(values: Values, stream: Element) -> dict[str, str]:
    """Return the text for each Value, by its full id. Raises for a chosen value that cannot be used."""
    elements = {short_value_id(each.get("id", "")): each for each in stream.iter(xccdf_tags("Value"))}
    in_scripts = {each.get("idref") for fix in stream.iter(xccdf_tags("fix")) for each in fix}

    def is_safe(element: Element, text: str) -> bool:
        # The content pastes a value into its scripts as it is.
        is_own = text in _choices(element).values()
        return is_own or element.get("id") not in in_scripts or not _ACTIVE_IN_A_SHELL.search(text)

    found = {}
    for name, text in values.implied.items():
        if name in elements and is_safe(elements[name], text):
            found[elements[name].get("id", "")] = text
    for name, given in values.chosen.items():
        element = elements.get(short_value_id(name))
        if element is None:
            raise _invalid(
                name, f"is not a value of the content{closest_hint(short_value_id(name), elements)}"
            )
        choices = _choices(element)
        text = given if given in choices.values() else choices.get(given, given)
        if text != given and re.fullmatch(_TYPES["number"], given):
            problem = (
                f'is both a number and the selector for {text}; write {text}, or "+{given}" for the number'
            )
            raise _invalid(name, problem)
        kind = element.get("type", "string")
        if text not in choices.values() and not re.fullmatch(_TYPES.get(kind, "(?s).*"), text):
            raise _invalid(name, f"must be a {kind}{closest_hint(given, filter(None, choices))}")
        if not is_safe(element, text):
            raise _invalid(
                name, "has a quote, a line break or `$(`, which the content's scripts would run as code"
            )
        found[element.get("id", "")] = text.removeprefix("+") if kind == "number" else text
    return found


def _choices(value: Element) -> dict[str | None, str]:
    """Return the content's own texts for a Value, by their selectors."""
    return {each.get("selector"): each.text or "" for each in value.iterchildren(f"{tag_prefix(value)}value")}


def _new_tailoring(stream: Element, profile: str | None) -> Element:
    """Its profile takes the place of the content's under the same id, so that scans stay comparable."""
    ids = [each.get("id", "") for each in stream.iter(xccdf_tags("Profile"))]
    names = {"id": f"{_OWN}_profile_site"}
    if profile is not None:
        named = profiles_named(profile, ids)
        if len(named) != 1:
            message = (
                f"the profile {profile} matches {len(named)} of the content's; correct `profile` in [scan]"
            )
            raise HarnessError("profile_not_tailored", message)
        names = {"id": named[0], "extends": named[0]}
    benchmark = next(stream.iter(xccdf_tags("Benchmark")))
    ns = tag_prefix(benchmark)
    tailoring = etree.Element(f"{ns}Tailoring", id=f"{_OWN}_tailoring_site", nsmap={None: ns.strip("{}")})
    etree.SubElement(tailoring, f"{ns}version", time=_TIME).text = "1"
    element = etree.SubElement(tailoring, f"{ns}Profile", names)
    etree.SubElement(element, f"{ns}title", override="true").text = "With the values of site.toml"
    return tailoring


def _invalid(name: str, problem: str) -> HarnessError:
    return HarnessError("config_invalid", f"site.toml: values.{name} {problem}")
