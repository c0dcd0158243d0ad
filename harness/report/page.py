"""`report html`: one page, with nothing to fetch and no script or style but its own."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from harness.core.host_change import in_text
from harness.core.names import short_name
from harness.core.secrets import mask
from harness.core.text import clip_middle, counted, inert
from harness.core.verdict import Mode
from harness.queries.target_report import TargetReport
from harness.report import figures, fleet, sections, waivers
from harness.report.compliance import Compliance
from harness.report.timeline import Timeline

_LONGEST_EXCERPT = 20_000
_ANCHOR_DIGITS = 12


def as_html(reports: Sequence[TargetReport], now: str) -> str:
    style = _asset("page.css")
    script = _asset("page.js")
    template = _environment().get_template("page.html")
    return template.render(
        reports=reports,
        overview=fleet.overview(reports),
        headings=_headings_in(reports),
        modes=_modes_in(reports),
        now=now,
        policy=_security_policy(style, script),
        # Escaping would break both, and change their hashes.
        style=Markup(style),
        script=Markup(script),
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("harness.report"),
        autoescape=True,
        undefined=StrictUndefined,  # A mistyped name must fail, and not leave a fact off the page.
        finalize=_harmless,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(
        anchor=_anchor,
        compliance_of=Compliance.of,
        sections_of=sections.sections_of,
        timeline_of=Timeline,
    )
    environment.filters.update(
        changes_in_text=in_text,
        counted=counted,
        counts=figures.counts,
        day=figures.day,
        duration=figures.duration,
        excerpt=_excerpt,
        section_name=sections.section_name,
        short_name=short_name,
        to_minute=figures.to_minute,
        waiver_label=waivers.label,
        waiver_sentence=waivers.sentence,
        words=_words,
    )
    return environment


def _headings_in(reports: Sequence[TargetReport]) -> dict[str, str]:
    """The sections that the filter offers, by name."""
    used = set()
    for report in reports:
        for section in sections.sections_of(report):
            used.add(section.name)
    return {name: heading for name, heading in sections.HEADINGS.items() if name in used}


def _modes_in(reports: Sequence[TargetReport]) -> list[Mode]:
    used = set()
    for report in reports:
        for spent in report.modes:
            used.add(spent.mode)
    return sorted(used)


def _security_policy(style: str, script: str) -> str:
    """A second guard behind the escaping: the browser runs only the style and script with these hashes."""
    # default-src does not cover the last two.
    return (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'"
    )


def _hash(source: str) -> str:
    digest = hashlib.sha256(source.encode()).digest()
    return f"'sha256-{base64.b64encode(digest).decode()}'"


def _asset(name: str) -> str:
    return (files("harness.report") / "templates" / name).read_text(encoding="utf-8")


def _harmless(value: object) -> object:
    """Escaping leaves in the control characters that reorder text, or that UTF-8 cannot encode."""
    if isinstance(value, str) and not isinstance(value, Markup):
        return inert(value)
    return value


def _excerpt(text: str) -> str:
    # Masked first, since a secret that has been cut in two may no longer look like one.
    return clip_middle(mask(text), _LONGEST_EXCERPT).strip("\n")


def _words(name: str) -> str:
    return name.replace("_", " ")


def _anchor(*names: str) -> str:
    """An element id that no name from a host can choose."""
    # `ascii` keeps the names apart, and spells out what UTF-8 cannot encode.
    digest = hashlib.sha256(ascii(names).encode()).hexdigest()
    return "r" + digest[:_ANCHOR_DIGITS]
