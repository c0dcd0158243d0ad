"""`report html`: one page, with nothing to fetch and no script or style but its own."""

import base64
import hashlib
from collections.abc import Sequence
from importlib.resources import files

from jinja2 import Environment, PackageLoader, StrictUndefined
from markupsafe import Markup

from harness.core.names import short_name
from harness.core.secrets import mask
from harness.core.text import clip_middle, counted, inert
from harness.report import progress, terminal
from harness.report.figures import duration
from harness.report.morning import Score, Standing, TargetReport, moment
from harness.report.timeline import Timeline

_LONGEST_TEXT = 20_000


def as_html(reports: Sequence[TargetReport], now: str) -> str:
    style, script = _asset("page.css"), _asset("page.js")
    policy = (
        f"default-src 'none'; style-src {_hash(style)}; script-src {_hash(script)}; "
        "base-uri 'none'; form-action 'none'"
    )
    return (
        _environment()
        .get_template("page.html")
        .render(
            reports=reports,
            overview=terminal.overview(reports),
            standings=[kind for kind in Standing if any(kind in report.sections for report in reports)],
            now=now,
            policy=policy,
            style=Markup(style),
            script=Markup(script),
        )
    )


def _environment() -> Environment:
    environment = Environment(
        loader=PackageLoader("harness.report"),
        autoescape=True,
        undefined=StrictUndefined,
        finalize=_harmless,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.globals.update(score_of=Score.of, timeline_of=Timeline, anchor=_anchor)
    environment.filters.update(
        short_name=short_name,
        duration=duration,
        moment=moment,
        counted=counted,
        counts=progress.counts,
        excerpt=lambda text: clip_middle(mask(text), _LONGEST_TEXT).strip("\n"),
        words=lambda name: name.replace("_", " "),
    )
    return environment


def _harmless(value: object) -> object:
    """Escaping leaves in the control characters that reorder text, or that UTF-8 cannot encode."""
    return inert(value) if isinstance(value, str) and not isinstance(value, Markup) else value


def _anchor(*names: str) -> str:
    """An element id that no name from a host can choose."""
    return "r" + hashlib.sha256(ascii(tuple(map(str, names))).encode()).hexdigest()[:12]


def _asset(name: str) -> str:
    return (files("harness.report") / "templates" / name).read_text(encoding="utf-8")


def _hash(source: str) -> str:
    return f"'sha256-{base64.b64encode(hashlib.sha256(source.encode()).digest()).decode()}'"
