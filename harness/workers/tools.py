"""The read-only tools that an adaptive worker may call before it writes a script."""

import logging
from collections.abc import Sequence

from harness.core import brief
from harness.core.brief import FileLine, FileName, FixRequest, HealthCheck, Item, JournalEntry, Request, Step
from harness.core.secrets import mask
from harness.core.text import clip
from harness.errors import HarnessError
from harness.readers.journal import read_entries
from harness.target.host import Host

logger = logging.getLogger(__name__)

_MAX_LINE_LENGTH = 300


class Tools:
    """Runs tool calls on one host.

    Text is masked before it is searched. Otherwise `contains` would give a secret away, guess by guess.
    """

    def __init__(self, host: Host) -> None:
        self._host = host

    def use(self, tool: Request, request: FixRequest) -> Step:
        """Run one call. If the tool fails, the step has the error, for the worker to read."""
        try:
            items = self._run(tool, request)
        except HarnessError as error:
            logger.info("the tool %s failed: %s", tool.name, error.code)
            return Step(tool=tool, error=error.message)
        return Step(tool=tool, result=brief.page_of(items, tool.page))

    def _run(self, tool: Request, request: FixRequest) -> Sequence[Item]:
        match tool:
            case brief.ReadFile():
                return self._read_file(tool)
            case brief.ReadJournal():
                return self._read_journal(tool)
            case brief.CheckHealth():
                return self._check_health()
            case brief.JudgeLine():
                return _judge_line(tool, request)

    def _read_file(self, tool: brief.ReadFile) -> list[Item]:
        contents = self._host.read_file(tool.path)
        if not contents.text:
            return []
        # Masked as a whole, since one line from the middle of a private key does not look like a secret.
        lines = mask(contents.text).removesuffix("\n").split("\n")
        items: list[Item] = []
        for number, line in enumerate(lines, start=1):
            if not _contains(line, tool.contains):
                continue
            if contents.is_folder:
                items.append(FileName(line))
            else:
                items.append(FileLine(number, clip(line, _MAX_LINE_LENGTH)))
        return items

    def _read_journal(self, tool: brief.ReadJournal) -> list[JournalEntry]:
        journal = self._host.journal_since(None)
        if journal is None:
            raise HarnessError("tool_failed", "the journal cannot be read")
        items = []
        for entry in reversed(read_entries(journal)):
            if entry.priority is not None and entry.priority > tool.priority:
                continue
            message = mask(entry.message)
            if _contains(f"{entry.source}: {message}", tool.contains):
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


def _judge_line(tool: brief.JudgeLine, request: FixRequest) -> Sequence[brief.Ruling]:
    if request.judge_line is not None:
        rulings = request.judge_line(tool)
        if rulings:
            return rulings
    raise HarnessError("tool_failed", "no failing test of this rule is about a line of text")


def _contains(text: str, wanted: str) -> bool:
    return wanted.casefold() in text.casefold()
