"""Prepare the content's own script: it gets the package lists that it needs, and leaves no backup copies."""

import posixpath
import re

from harness import shell
from harness.core import preambles
from harness.core.fix import CONTENT_ACTIONS
from harness.core.paths import stray_suffixes_in

_OTHER_SHEBANG = re.compile(r"#!(?!.*\bbash\b)")
_COMMENT = re.compile(r"^\s*#.*", re.MULTILINE)
# Whatever follows `-i` is a suffix. So `sed -ir`, a slip for `sed -i -r`, leaves `x.confr`.
_IN_PLACE = re.compile(r"""\b(?:sed|perl)\s(?:[^|;&\n]*?\s)??(?:-[Enprsuwz]*i|--in-place=)["']?([\w.~-]+)""")
_COPY_WITH_BACKUP = re.compile(r"\b(?:cp|mv|ln|install)\s(?:[^|;&\n]*\s)?(?:-[a-zA-Z]*b|--backup)")
_DATE_OR_NUMBER = "([._-]?[0-9])*"
_REPLACES_EXIT_TRAP = re.compile(r"(?<![\w-])(?:trap|exec)\s")
_NEVER_SEARCHED = ("/etc/", "/dev/", "/proc/", "/sys/")


def prepared(script: str) -> str:
    """Return the script with the preambles that it needs. One that is not for bash stays as it is."""
    if _OTHER_SHEBANG.match(script) or shell.other_language(script):
        return script
    code = _COMMENT.sub("", script)
    if suffixes := _backup_suffixes(code):
        folders = _folders_written(script)
        if _REPLACES_EXIT_TRAP.search(code):
            script = f"(\n{script}\n)\n"
        script = preambles.without_new_backups(script, suffixes, folders)
    return preambles.with_package_lists(script)


def _backup_suffixes(code: str) -> set[str]:
    """Return patterns for the suffixes of the script's own backups. Those of other programs are not ours."""
    named = stray_suffixes_in(code)
    patterns = {re.escape(suffix) + _DATE_OR_NUMBER for suffix in named}
    patterns |= {re.escape(suffix) for suffix in _IN_PLACE.findall(code) if suffix not in named}
    if _COPY_WITH_BACKUP.search(code):
        patterns.add("~")
    return patterns


def _folders_written(script: str) -> set[str]:
    """Return /etc, and the other folders in which the script's text shows that it writes."""
    folders = {"/etc"}
    for change in shell.changes_of(script):
        path = re.match(preambles.PLAIN_FOLDER, change.subject or "")
        if path and change.action in CONTENT_ACTIONS and not path[0].startswith(_NEVER_SEARCHED):
            folders.add(posixpath.dirname(path[0]))
    return folders - {"/"}
