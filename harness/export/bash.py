"""Fixes and checks as one bash script, and as the calls to templates/functions.sh that the playbook shares.

All that is written here is printable, whatever went in. So it is safe in a terminal and in a YAML block.
"""

import hashlib
import math
import shlex
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import jinja2

from harness.config.target import CheckSettings
from harness.core.attempt import KILLED, Attempt
from harness.core.evidence import Notice
from harness.core.masking import masked
from harness.core.text import as_bytes, one_line, pluralize, to_json
from harness.export.rollout import Rollout, label
from harness.target.health import LIST_FAILED_UNITS, name_and_command
from harness.target.scripts import KEEP_LABELS, interpreter_of

_TEMPLATES = Path(__file__).with_name("templates")
_KEY_DIGITS = 12


def render(template: str, rollout: Rollout, **values: object) -> str:
    """Render a template. Nothing is escaped, so it must take outside text only through its functions."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    fixes = pluralize(len(rollout.fixes), "fix", "fixes")
    return environment.get_template(template).render(
        rollout=rollout,
        summary=printable_line(f"{fixes} that remediation-harness accepted on {rollout.target}."),
        functions=_functions(rollout),
        left_out=[
            printable_line(warning.message)
            for warning in masked(rollout.warnings)
            if warning.code == "left_out"
        ],
        key=_key,
        fix_call=_fix_call,
        check_call=partial(_check_call, default_timeout=rollout.health.timeout),
        **values,
    )


def check_name(check: CheckSettings) -> str:
    default_name, _ = name_and_command(check)
    return printable_line(check.name or default_name)


def printable_line(text: str) -> str:
    """Return the text as one printable line, for a comment or a name."""
    line = ""
    for character in one_line(text):
        if character.isprintable():
            line += character
        else:
            line += _escaped(character)
    return line


def _functions(rollout: Rollout) -> str:
    """Return the variables and the shell functions that every call needs."""
    # The file's first paragraph is for shellcheck and for whoever edits it.
    _, _, functions = (_TEMPLATES / "functions.sh").read_text().partition("\n\n")
    return (
        f"fix_timeout={math.ceil(rollout.fix_timeout)}\n"
        f"boot_timeout={math.ceil(rollout.boot_timeout)}\n"
        f"list_failed_units() {{ {LIST_FAILED_UNITS}; }}\n\n"
        f"keep_labels() {{\n{KEEP_LABELS}}}\n\n"
        f"{functions.rstrip()}"
    )


def _key(attempt: Attempt) -> str:
    """Return the fix's file name on a host. An attempt id may be any text, and is unique only in its rule."""
    # Hosts remember the keys of the fixes that they have had, so another formula would run each again.
    identity = to_json([attempt.target, attempt.rule, attempt.attempt])
    return hashlib.sha256(identity.encode()).hexdigest()[:_KEY_DIGITS]


def _fix_call(attempt: Attempt) -> str:
    script = attempt.fix.script or ""
    # A fix may have been accepted though it exited with an error. Other hosts may do the same.
    accepted_code = attempt.fix.exit_code or 0
    if accepted_code in KILLED:  # That is no ending of its own.
        accepted_code = 0
    words = ["fix", _key(attempt), printable_line(label(attempt)), str(accepted_code)]
    words += interpreter_of(script)
    return f"{_comments(attempt)}{_command(words)} {_as_stdin(script)}"


def _comments(attempt: Attempt) -> str:
    origin = f"Accepted on {attempt.target} at {attempt.time}"
    if attempt.worker:
        origin += f", from {attempt.worker}"
    return "".join(f"# {printable_line(text)}\n" for text in (attempt.title, origin) if text)


def _as_stdin(script: str) -> str:
    """Return a redirection that gives the script byte for byte, and one more newline."""
    if not _is_printable(script):
        return f"< <(printf '%b\\n' '{_escaped(script)}')"
    # A here-document keeps the script readable. Its marker is quoted, so that nothing in it is expanded.
    marker = "END_OF_FIX"
    while marker in script:
        marker += "_"
    return f"<<'{marker}'\n{script}\n{marker}"


def _check_call(check: CheckSettings, default_timeout: float) -> str:
    timeout = check.timeout or default_timeout
    _, probe = name_and_command(check)
    words = ["check", check_name(check), f"{timeout:g}", f"{check.retries:g}", f"{check.retry_delay:g}"]
    words += probe
    return _command(words)


def _command(words: Iterable[str]) -> str:
    return " ".join(_quoted(word) for word in words)


def _quoted(word: str) -> str:
    if _is_printable(word):
        return shlex.quote(word)
    return f"$'{_escaped(word)}'"


def _is_printable(text: str) -> bool:
    return text.replace("\n", "").replace("\t", "").isprintable()


def _escaped(text: str) -> str:
    """Escape the text as bash reads it in `$'…'` and in `printf %b`."""
    # Latin-1 makes each byte a character, which is then spelt `\xNN`. Bash reads `\u` by the host's locale.
    return as_bytes(text).decode("latin-1").encode("unicode_escape").decode().replace("'", r"\x27")


def render_script(rollout: Rollout) -> str:
    return render("rollout.sh.j2", rollout)


def warnings(rollout: Rollout) -> list[Notice]:
    notices = []
    for check in rollout.health.check:
        if check.on == "local":
            message = f"the script leaves out {check_name(check)}, which does not run on the host"
            notices.append(Notice("local_check", message))
    return notices
