"""A shell on the target that stays open and runs one command after another.

A session, a login shell and sudo cost more than most of our commands do. Here they are paid for once.
"""

import os
import shlex
from collections.abc import Sequence

from harness import process
from harness.process import Completed

# A command is one line, and its input follows. The marks are those of a command that has a session of its
# own. Whatever a command leaves of its input is drained, or it would be read as the next command.
SERVE = """newline='
'
exec 3>&2 2>/dev/null
limited() { (exec timeout -s KILL "$@" 2>&3 3>&-); }
run() {
    mark=$1 size=$2; shift 2; printf %s "$mark<"; printf %s "$mark<" >&3
    if [ "$size" = 0 ]; then limited "$@" </dev/null
    else head -c "$size" | { limited "$@"; code=$?; cat >/dev/null; exit $code; }; fi
    code=$?; printf %s "$mark>$code;"; printf %s "$mark>$code;" >&3
}
while IFS= read -r line; do eval "run $line"; done
"""


class RootShell:
    def __init__(self, ssh: Sequence[str], timeout: float) -> None:
        """`ssh` is a command that runs `SERVE` on the target. Raises OSError."""
        self._dialogue = process.Dialogue(ssh)
        # One that never answers is closed here, and does not use up the time of a long command.
        self.run("open", [f"{timeout:.3f}", "true"], b"", timeout=timeout, cap=1 << 16, on_stderr=None)

    @property
    def is_open(self) -> bool:
        return self._dialogue.is_open

    def run(
        self,
        mark: str,
        limited: Sequence[str],
        stdin: bytes,
        *,
        timeout: float,
        cap: int,
        on_stderr: process.Watcher | None,
    ) -> Completed:
        """`limited` is a time limit and a command. The output has the marks, and `code` is the command's."""
        line = shlex.join([mark, str(len(stdin)), *limited]).replace("\n", "'\"$newline\"'")
        question = os.fsencode(line) + b"\n" + stdin
        end = mark.encode() + rb">(\d+);"
        return self._dialogue.ask(question, end, timeout=timeout, cap=cap, on_stderr=on_stderr)

    def close(self) -> None:
        self._dialogue.close()
