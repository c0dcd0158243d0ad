"""Fixes and checks as calls to templates/functions.sh, which the script and the playbook share.

All that is written here is printable, whatever went in. So it is safe in a terminal and in a YAML block.
"""

import hashlib
import math
import shlex
from pathlib import Path

import jinja2

from harness.config.target import CheckSettings
from harness.core.attempt import Attempt
from harness.core.document import to_json
from harness.core.text import counted, one_line
from harness.export.rollout import Rollout, label
from harness.target.checks import probe_of
from harness.target.health import FAILED_UNITS
from harness.target.scripts import interpreter_of

TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, rollout: Rollout, **values: object) -> str:
    """Nothing is escaped here: a template takes text from outside only through the functions it is given."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    summary = f"{counted(len(rollout.fixes), 'fix', 'fixes')} that remediation-harness accepted on "
    return environment.get_template(template).render(
        rollout=rollout,
        summary=line(f"{summary}{rollout.target}."),
        functions=_functions(rollout),
        key=_key,
        fix_call=_fix_call,
        check_call=lambda check: _check_call(check, rollout.health.timeout),
        **values,
    )


def check_name(check: CheckSettings) -> str:
    return line(check.name or probe_of(check)[0])


def line(text: str) -> str:
    """For a comment or a name."""
    return "".join(char if char.isprintable() else _escaped(char) for char in one_line(text))


def _functions(rollout: Rollout) -> str:
    """What every call needs before it."""
    return (
        f"fix_timeout={math.ceil(rollout.fix_timeout)}\n"
        f"boot_timeout={math.ceil(rollout.boot_timeout)}\n"
        f"list_failed_units() {{ {FAILED_UNITS}; }}\n\n"
    ) + (TEMPLATES / "functions.sh").read_text().partition("\n\n")[2].rstrip()


def _key(fix: Attempt) -> str:
    """The fix's file name on a host. An attempt id may be any text, and is unique only within its rule."""
    return hashlib.sha256(to_json([fix.target, fix.rule, fix.attempt]).encode()).hexdigest()[:12]


def _fix_call(fix: Attempt) -> str:
    script = fix.fix.script or ""
    origin = f"Accepted on {fix.target} at {fix.time}" + (f", from {fix.worker}" if fix.worker else "")
    comments = "".join(f"# {line(text)}\n" for text in (fix.title, origin) if text)
    call = _words("fix", _key(fix), line(label(fix)), str(fix.fix.exit_code or 0), *interpreter_of(script))
    if not _is_printable(script):
        return f"{comments}{call} < <(printf '%b\\n' '{_escaped(script)}')"
    marker = "END_OF_FIX"
    while marker in script:
        marker += "_"
    return f"{comments}{call} <<'{marker}'\n{script}\n{marker}"


def _check_call(check: CheckSettings, health_timeout: float) -> str:
    numbers = (
        f"{number:g}" for number in (check.timeout or health_timeout, check.retries, check.retry_delay)
    )
    return _words("check", check_name(check), *numbers, *probe_of(check)[1])


def _words(*words: str) -> str:
    return " ".join(shlex.quote(word) if _is_printable(word) else f"$'{_escaped(word)}'" for word in words)


def _is_printable(text: str) -> bool:
    return text.replace("\n", "").replace("\t", "").isprintable()


def _escaped(text: str) -> str:
    """Byte by byte, as bash reads it in `$'…'` and in `printf %b`."""
    as_bytes = text.encode(errors="replace").decode("latin-1")
    return as_bytes.encode("unicode_escape").decode().replace("'", r"\x27")
