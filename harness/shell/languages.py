"""Tell which language a fix is in."""

import posixpath
import re

from harness.shell.programs import SHELLS

# How the first line of code looks in each language. The first that matches wins.
_FIRST_LINES = {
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
_MAX_FIRST_LINE_LENGTH = 1000

_LAUNCHERS = ("env", "busybox", "sudo")
_PROGRAM_NAME = re.compile(r"\w[\w.-]*")  # Neither an option nor an assignment, as `env` may be given.
_MAX_SHEBANG_LENGTH = 200
_PLAIN_BASH = ("/bin/bash", "/usr/bin/env bash")

_VERSION_SUFFIX = re.compile(r"[\d.]+$")
_LANGUAGE_ALIASES = {
    "ansible-playbook": "yaml",
    "ansible": "yaml",
    "kubernetes": "yaml",
    "platform-python": "python",
}


def other_language(script: str) -> str | None:
    """Return the script's language, by its shebang or else its first line of code, or None for shell."""
    if script.startswith("#!"):
        interpreter = _interpreter_of(script)
        if interpreter in SHELLS:
            return None
        return interpreter

    code = _LEADING_COMMENTS.sub("", script, count=1)
    start = code[:_MAX_FIRST_LINE_LENGTH] + "\n"
    for language, pattern in _FIRST_LINES.items():
        if pattern.match(start):
            return language
    return None


def shebang_of(script: str) -> str:
    """Return the shebang's command. It is empty for plain bash, which also runs a script that has none."""
    first_line = script.partition("\n")[0]
    if not first_line.startswith("#!"):
        return ""
    shebang = " ".join(first_line[2:].split())
    if shebang in _PLAIN_BASH:
        return ""
    return shebang


def family_of(language: str) -> str:
    """Return the one name that `Python`, `python3` and `python3.11` share."""
    name = _VERSION_SUFFIX.sub("", language.lower())
    return _LANGUAGE_ALIASES.get(name, name)


def significant_lines(script: str) -> list[str]:
    """Return the lines that are neither blank nor a comment from the first column on.

    No more is removed, since indentation has a meaning in some languages, and a `#` may be content.
    """
    lines = [line.rstrip() for line in script.split("\n")]
    return [line for line in lines if line and not line.startswith("#")]


def _interpreter_of(script: str) -> str:
    shebang = script[:_MAX_SHEBANG_LENGTH].partition("\n")[0]
    for word in shebang.removeprefix("#!").split():
        name = posixpath.basename(word)
        if name not in _LAUNCHERS and _PROGRAM_NAME.fullmatch(name):
            return name
    return "sh"
