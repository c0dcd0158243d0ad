"""Shell globs that read like a pattern for paths or names: to show, not to match with."""

import re
from collections.abc import Iterator
from itertools import islice, product

from harness.oval.patterns.syntax import Term, TermKind, parse

_MOST_GLOBS = 24  # Each group multiplies them.


def globs(pattern: str) -> list[str]:
    """One for each alternative: `^/etc/(a|b)-auth$` is `/etc/a-auth` and `/etc/b-auth`."""
    found = []
    for spelling in _spellings(parse(pattern)):
        glob = re.sub(r"\*+", "*", spelling)
        if glob.startswith(".") and not pattern.startswith("^"):  # An extension, as in `\.conf$`.
            glob = f"*{glob}"
        found.append(glob)
    return list(dict.fromkeys(found))


def _spellings(term: Term) -> list[str]:
    if term.kind in (TermKind.ANCHOR, TermKind.LOOKAHEAD):
        return [""]
    if term.repeats or term.kind is TermKind.BACKREFERENCE:
        return ["*"]
    if term.kind is TermKind.SET:
        return [term.text]
    choices = list(islice(_of_branches(term), _MOST_GLOBS)) or [term.text]
    if term.least == 0:
        return ["", *choices]
    return choices


def _of_branches(group: Term) -> Iterator[str]:
    for branch in group.branches:
        choices = [_spellings(term) for term in branch]
        for pieces in product(*choices):
            yield "".join(pieces)
