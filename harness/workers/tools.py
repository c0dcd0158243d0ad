"""Serve a worker's requests for read-only tools."""

from collections.abc import Sequence

from harness.core import tools
from harness.core.brief import Situation, Step
from harness.core.secrets import mask
from harness.core.text import clip
from harness.core.tools import FileLine, FileName, HealthCheck, Item, JournalEntry, Request
from harness.errors import HarnessError
from harness.readers.journal import read_entries
from harness.target.host import Host

_LINE_LIMIT = 300


class Tools:
    def __init__(self, host: Host) -> None:
        self._host = host

    def use(self, request: Request, situation: Situation) -> Step:
        """A tool that fails gives a step with an error, which the worker may learn from."""
        try:
            return Step(tool=request, result=tools.page_of(self._items(request, situation), request.page))
        except HarnessError as error:
            return Step(tool=request, error=error.message)

    def _items(self, request: Request, situation: Situation) -> Sequence[Item]:
        match request:
            case tools.ReadFile():
                return self._file(request)
            case tools.ReadJournal():
                return self._journal(request)
            case tools.CheckHealth():
                checks = self._host.check_health(None)
                return [HealthCheck(_told(check.name), check.ok, _told(check.detail)) for check in checks]
            case tools.JudgeLine():
                if rulings := situation.judge_line and situation.judge_line(request):
                    return rulings
                raise HarnessError("tool_failed", "no failing test of this rule is about a line of text")

    def _file(self, request: tools.ReadFile) -> Sequence[Item]:
        found = self._host.read_file(request.path)
        # Masked as a whole and before the search, so that neither a page nor `contains` gives a key away.
        lines = mask(found.text).removesuffix("\n").split("\n") if found.text else []
        return [
            FileName(line) if found.is_folder else FileLine(number, clip(line, _LINE_LIMIT))
            for number, line in enumerate(lines, start=1)
            if request.contains.casefold() in line.casefold()
        ]

    def _journal(self, request: tools.ReadJournal) -> Sequence[Item]:
        journal = self._host.journal_since(None)
        if journal is None:
            raise HarnessError("tool_failed", "the journal cannot be read")
        severe = (
            (entry, mask(entry.message))
            for entry in reversed(read_entries(journal))
            if (entry.priority or 0) <= request.priority
        )
        return [
            JournalEntry(entry.time, entry.source, entry.priority, clip(message, _LINE_LIMIT))
            for entry, message in severe
            if request.contains.casefold() in f"{entry.source}: {message}".casefold()
        ]


def _told(text: str) -> str:
    return clip(mask(text), _LINE_LIMIT)
