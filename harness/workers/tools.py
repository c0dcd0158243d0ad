"""Serve a worker's requests for read-only tools."""

import logging
from collections.abc import Sequence

from harness.core import tools
from harness.core.brief import Situation, Step
from harness.core.secrets import mask
from harness.core.text import clip
from harness.core.tools import FileLine, FileName, HealthCheck, Item, JournalEntry, Request
from harness.errors import HarnessError
from harness.readers.journal import read_entries
from harness.target.host import Host

logger = logging.getLogger(__name__)

_MAX_LINE_LENGTH = 300


class Tools:
    """Text is masked before it is searched. Otherwise `contains` would give a secret away, guess by guess."""

    def __init__(self, host: Host) -> None:
        self._host = host

    def use(self, request: Request, situation: Situation) -> Step:
        """A tool that fails gives a step with an error, which the worker may learn from."""
        try:
            items = self._serve(request, situation)
        except HarnessError as error:
            logger.info("the tool %s failed: %s", request.name, error.code)
            return Step(tool=request, error=error.message)
        return Step(tool=request, result=tools.page_of(items, request.page))

    def _serve(self, request: Request, situation: Situation) -> Sequence[Item]:
        match request:
            case tools.ReadFile():
                return self._read_file(request)
            case tools.ReadJournal():
                return self._read_journal(request)
            case tools.CheckHealth():
                return self._check_health()
            case tools.JudgeLine():
                return _judge_line(request, situation)

    def _read_file(self, request: tools.ReadFile) -> list[Item]:
        contents = self._host.read_file(request.path)
        if not contents.text:
            return []
        # Masked as a whole, since one line from the middle of a private key does not look like a secret.
        lines = mask(contents.text).removesuffix("\n").split("\n")
        items: list[Item] = []
        for number, line in enumerate(lines, start=1):
            if not _contains(line, request.contains):
                continue
            if contents.is_folder:
                items.append(FileName(line))
            else:
                items.append(FileLine(number, clip(line, _MAX_LINE_LENGTH)))
        return items

    def _read_journal(self, request: tools.ReadJournal) -> list[JournalEntry]:
        journal = self._host.journal_since(None)
        if journal is None:
            raise HarnessError("tool_failed", "the journal cannot be read")
        items = []
        for entry in reversed(read_entries(journal)):
            if entry.priority is not None and entry.priority > request.priority:
                continue
            message = mask(entry.message)
            if _contains(f"{entry.source}: {message}", request.contains):
                shown = clip(message, _MAX_LINE_LENGTH)
                items.append(JournalEntry(entry.time, entry.source, entry.priority, shown))
        return items

    def _check_health(self) -> list[HealthCheck]:
        items = []
        for check in self._host.check_health(None):
            name = clip(mask(check.name), _MAX_LINE_LENGTH)
            detail = clip(mask(check.detail), _MAX_LINE_LENGTH)
            items.append(HealthCheck(name, check.ok, detail))
        return items


def _judge_line(request: tools.JudgeLine, situation: Situation) -> Sequence[tools.Ruling]:
    if situation.judge_line is not None:
        rulings = situation.judge_line(request)
        if rulings:
            return rulings
    raise HarnessError("tool_failed", "no failing test of this rule is about a line of text")


def _contains(text: str, wanted: str) -> bool:
    return wanted.casefold() in text.casefold()
