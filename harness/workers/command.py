"""The command worker: the user's program, which reads a brief as JSON and prints its reply."""

import math
import time

from harness import process
from harness.config.workers import CommandWorkerSettings
from harness.core.brief import Answer, Brief
from harness.core.document import to_json
from harness.core.secrets import mask
from harness.errors import HarnessError
from harness.readers.script import decode_script
from harness.workers.adaptive import AdaptiveWorker
from harness.workers.brief import Conversation, render_brief
from harness.workers.replies import MalformedReply, script_or_answer


class CommandWorker(AdaptiveWorker):
    """The program is started afresh for each reply."""

    _settings: CommandWorkerSettings

    def ask(self, conversation: Conversation, deadline: float) -> Answer:
        settings = self._settings
        brief = render_brief(conversation, settings.brief_chars, _json_line)
        seconds_left = math.ceil(deadline - time.monotonic())
        timeout = min(settings.timeout, seconds_left)
        completed = process.run(settings.command, stdin=brief.encode(), timeout=timeout)
        if not completed.ok:
            raise HarnessError("worker_failed", f"the worker {settings.label} {mask(completed.complaint)}")
        if len(completed.stdout) >= process.OUTPUT_CAP:  # A script that was cut off must not be run.
            raise MalformedReply("it is too long")
        try:
            reply = decode_script(completed.stdout)
        except ValueError as error:
            raise MalformedReply(f"it is not text: {error}") from None
        return script_or_answer(reply)


def _json_line(brief: Brief) -> str:
    return to_json(brief) + "\n"
