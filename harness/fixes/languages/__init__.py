"""Code in another language than shell, with all that makes no other approach taken out. It is never run."""

import logging
import re
from collections.abc import Callable

logger = logging.getLogger(__name__)

LENGTH_LIMIT = 200_000
_VERSION_SUFFIX = re.compile(r"[\d.]+$")
_OTHER_NAMES = {
    "ansible-playbook": "yaml",
    "ansible": "yaml",
    "kubernetes": "yaml",
    "platform-python": "python",
}


def family_of(language: str) -> str:
    """One name for `Python`, `python3` and `python3.11`."""
    name = _VERSION_SUFFIX.sub("", language.lower())
    return _OTHER_NAMES.get(name, name)


def essence_of(code: str, language: str, only_reads: Callable[[str], bool]) -> str | None:
    """None if the code cannot be read. `only_reads` judges a shell command line that the code runs."""
    if len(code) > LENGTH_LIMIT:
        return None
    family = family_of(language)
    # Each parser is imported only for a fix that needs it.
    try:
        if family == "python":
            from harness.fixes.languages import python

            return python.essence_of(code, only_reads)
        if family == "yaml":
            from harness.fixes.languages import playbook

            return playbook.essence_of(code, only_reads)
        from harness.fixes.languages import lexed

        return lexed.essence_of(code, family)
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        logger.debug("%s code is compared line by line: %s", family, type(error).__name__)
        return None
