"""Tell a shell script from a fix in another language."""

import posixpath
import re

from harness.fixes.shell.programs import SHELLS

_SIGNS = {
    "Ansible": re.compile(r"---[ \t]*\n|- +(name|hosts|block|[a-z_]+\.[\w.]+):\s"),
    "Python": re.compile(
        r"import [\w.]+(, *[\w.]+)*( as \w+)?[ \t]*[;\n]|from [\w.]+ import |def \w+\(.*:\n"
    ),
    "Puppet": re.compile(r"include \w+\s+class |class [\w:]+ \{|\w+ \{ *['\"][^\n]*['\"]:\s"),
    "Kubernetes": re.compile(r"apiVersion: "),
    "Perl": re.compile(r"use (strict|warnings);"),
}
_PREAMBLE = re.compile(r"(?:\s++|#[^\n]*+)*+")


def other_language(script: str) -> str | None:
    """Its name, from the shebang or else from the first line of code. None for shell."""
    if script.startswith("#!"):
        words = [posixpath.basename(word) for word in script[2:200].partition("\n")[0].split()]
        program = next(
            (w for w in words if w not in ("env", "busybox", "sudo") and re.fullmatch(r"\w[\w.-]*", w)), "sh"
        )
        return None if program in SHELLS else program
    code = _PREAMBLE.sub("", script, count=1)[:1000] + "\n"
    return next((name for name, sign in _SIGNS.items() if sign.match(code)), None)
