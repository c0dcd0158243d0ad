"""A digest of what a rule checks, to tell a change of the content from a change of the host."""

import hashlib

from harness.scap.results import Results
from harness.scap.rule_results import CheckRef, RuleResult
from harness.scap.xml import Element, local_name

_DIGITS = 16
# These change with the wording or the release, and decide nothing.
_IDLE_ATTRIBUTES = ("version", "comment", "deprecated")
_IDLE_ELEMENTS = ("metadata", "notes")


class CheckDigests:
    def __init__(self, results: Results) -> None:
        self._results = results
        self._sources = {id_: report.sources() for id_, report in results.oval.items()}

    def of(self, rule: RuleResult) -> str | None:
        """None unless the results hold each of its checks, as only an ARF does."""
        if not rule.checks:
            return None
        digest = hashlib.sha256()
        for check in rule.checks:
            words = self._words_of(check)
            if not words:
                return None
            digest.update(ascii((check.negate, words)).encode())
        return digest.hexdigest()[:_DIGITS]

    def _words_of(self, check: CheckRef) -> list[str]:
        """A script, or an OVAL definition and all that it leads to."""
        if script := self._results.check_scripts.get(check.href):
            return [script]
        sources = self._sources.get(check.href.removeprefix("#"), {})
        words = []
        seen = set()
        waiting = [check.name or ""]
        while waiting:
            id_ = waiting.pop()
            if id_ in sources and id_ not in seen:
                seen.add(id_)
                own_words = _words_in(sources[id_])
                words += own_words
                waiting += own_words  # OVAL refers in many ways, and each is an attribute or a text.
        return words


def _words_in(element: Element) -> list[str]:
    words = [local_name(element), (element.text or "").strip()]
    for name, value in sorted(element.items()):
        if name not in _IDLE_ATTRIBUTES:
            words += [name, value]
    for child in element:
        if local_name(child) not in _IDLE_ELEMENTS:
            words += _words_in(child)
    return words
