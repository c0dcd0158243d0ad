"""Tell a shell script from a fix in another language."""

import posixpath
import re

from harness.fixes.shell.commands.programs import SHELLS

# How the first line of code looks in each language. The first that matches wins.
_OPENINGS = {
    "Ansible": re.compile(r"%YAML |---[ \t]*[\n#]|- +[a-z_][\w.]*:\s"),
    "Python": re.compile(
        r"import [\w.]+(, *[\w.]+)*( as \w+)?[ \t]*[;\n#]|from [\w.]+ import |def \w+\(.*:\n"
        r'|\w+ = [\w"\'\[{]|(with )?open\(["\']|"""[^"]{1,900}"""\s+(import|from) '
    ),
    "Puppet": re.compile(r"include \w+\s+class |class [\w:]+ \{|\w+ \{ *['\"][^\n]*['\"]:\s"),
    "Kubernetes": re.compile(r"apiVersion: "),
    "Perl": re.compile(r"use (strict|warnings);|my [$@%]\w+ ?=|open ?\(? ?(my \$|[A-Z]+,)"),
}
_LEADING_COMMENTS = re.compile(r"(?:\s++|#[^\n]*+)*+")
_MAX_OPENING_LENGTH = 1000

_LAUNCHERS = ("env", "busybox", "sudo")
_PROGRAM_NAME = re.compile(r"\w[\w.-]*")  # Neither an option nor an assignment, as `env` may be given.
_MAX_SHEBANG_LENGTH = 200
_PLAIN_BASH = ("/bin/bash", "/usr/bin/env bash")


def other_language(script: str) -> str | None:
    """Its name, from the shebang or else from the first line of code. None for shell."""
    if script.startswith("#!"):
        interpreter = _interpreter_of(script)
        if interpreter in SHELLS:
            return None
        return interpreter

    code = _LEADING_COMMENTS.sub("", script, count=1)
    opening = code[:_MAX_OPENING_LENGTH] + "\n"
    for language, pattern in _OPENINGS.items():
        if pattern.match(opening):
            return language
    return None


def shebang_of(script: str) -> str:
    """Empty for plain bash, which is what a script with no shebang gets."""
    first_line = script.partition("\n")[0]
    if not first_line.startswith("#!"):
        return ""
    shebang = " ".join(first_line[2:].split())
    if shebang in _PLAIN_BASH:
        return ""
    return shebang


def _interpreter_of(script: str) -> str:
    shebang = script[:_MAX_SHEBANG_LENGTH].partition("\n")[0]
    for word in shebang.removeprefix("#!").split():
        name = posixpath.basename(word)
        if name not in _LAUNCHERS and _PROGRAM_NAME.fullmatch(name):
            return name
    return "sh"
