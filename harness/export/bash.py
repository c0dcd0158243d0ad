"""Fixes and checks as one bash script, and as the calls to templates/functions.sh that the playbook shares.

All that is written here is printable, whatever went in. So it is safe in a terminal and in a YAML block.
"""

import math
import shlex
from collections.abc import Iterable
from functools import partial
from pathlib import Path

import jinja2

from harness.config.target import CheckSettings
from harness.core.evidence import Notice
from harness.core.text import as_bytes, one_line, pluralize
from harness.export.steps import Entry, Export
from harness.programs import PROGRAMS
from harness.programs.reader import PRELUDE
from harness.target.guard import script as guard
from harness.target.health import LIST_FAILED_UNITS, name_and_command, name_of
from harness.target.scripts import interpreter_of

_TEMPLATES = Path(__file__).with_name("templates")


def render(template: str, export: Export, **values: object) -> str:
    """Render a template. Nothing is escaped, so it must take outside text only through its functions."""
    environment = jinja2.Environment(
        loader=jinja2.FileSystemLoader(_TEMPLATES),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        keep_trailing_newline=True,
    )
    fixes = pluralize(len(export.entries), "fix", "fixes")
    check_call = partial(_check_call, default_timeout=export.health.timeout)
    check_function = _shell_file("check.sh")
    return environment.get_template(template).render(
        export=export,
        summary=printable_line(f"{fixes} that remediation-harness accepted on {export.twin}."),
        functions=_functions(export),
        check_function=check_function,
        guard_path=guard.PATH,
        guard_as_stdin=f"<<'END_OF_GUARD'\n{guard.text()}END_OF_GUARD",
        printable_line=printable_line,
        step_call=_step_call,
        check_call=check_call,
        check_command=lambda check: shlex.join(["bash", "-c", f"{check_function}\n{check_call(check)}"]),
        **values,
    )


def check_name(check: CheckSettings) -> str:
    return printable_line(name_of(check))


def printable_line(text: str) -> str:
    """Return the text as one printable line, for a comment or a name."""
    line = ""
    for character in one_line(text):
        if character.isprintable():
            line += character
        else:
            line += _escaped(character)
    return line


def _functions(export: Export) -> str:
    """Return the variables and the shell functions that every call needs."""
    prelude = f"export LC_ALL=C{PRELUDE}booted() {{ [ -d /run/systemd/system ]; }}\n"
    load_checks = "".join(
        f'    sh -c "$prelude"{shlex.quote(script)} | sed {shlex.quote(f"s|^|{program.name}: |")}\n'
        for program in PROGRAMS
        if (script := program.plain_load_script or program.load_script)
    )
    return (
        f"fix_timeout={math.ceil(export.fix_timeout)}\n"
        f"boot_timeout={math.ceil(export.boot_timeout)}\n"
        f"confirm_timeout={export.confirm_timeout}\n"
        f"guard_path={guard.PATH}\n"
        f"reloads={shlex.quote(guard.reloads_of_programs())}\n"
        f"list_failed_units() {{ {LIST_FAILED_UNITS}; }}\n"
        f"list_load_errors() {{\n    local prelude={shlex.quote(prelude)}\n{load_checks}}}\n\n"
        f"{_shell_file('functions.sh')}"
    )


def _shell_file(name: str) -> str:
    """Its first paragraph is for shellcheck and for whoever edits it."""
    return (_TEMPLATES / name).read_text().partition("\n\n")[2].rstrip()


def _step_call(function: str, entry: Entry) -> str:
    step = entry.step
    words = [function, entry.key, printable_line(entry.label), str(step.exit_code)]
    words += [" ".join(step.installs), " ".join(step.removes), guard.lines_for(step.needs)]
    words += interpreter_of(step.code)
    remarks = [step.title, f"Class: {step.kind}. {step.comes_back}"]
    comments = "".join(f"# {printable_line(text)}\n" for text in remarks if text)
    return f"{comments}{_command(words)} {_as_stdin(step.code)}"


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


def render_script(export: Export) -> str:
    return render("rollout.sh.j2", export)


def warnings(export: Export) -> list[Notice]:
    notices = []
    for check in export.health.check:
        if check.on == "local":
            message = f"the script leaves out {check_name(check)}, which does not run on the host"
            notices.append(Notice("local_check", message))
    return notices
