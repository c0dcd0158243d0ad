"""Run read-only scripts on a host, to ask its programs what they have loaded."""

from collections.abc import Callable, Mapping
from functools import cache
from typing import Protocol

from harness.process import Completed

_NOT_FOUND = 127
_TIMEOUT = 90
_TIMEOUT_IN_A_COPY = 600
"""A trial may take seconds, and a script may have several for each account."""
PRELUDE = """
export PATH="$PATH:/usr/sbin:/sbin:/usr/lib/systemd:/lib/systemd" SYSTEMD_COLORS=0 SYSTEMD_LOG_TARGET=console
need() { command -v "$1" >/dev/null || exit 127; }
"""
# The kernel's boot time moves on when the clock is set forward, as after a restore. systemd's stays.
_CHANGED_SINCE_BOOT = """
boot=$(sed -n 's/^btime //p' /proc/stat)
started=$(TZ=UTC systemctl show --value --property=UserspaceTimestamp 2>/dev/null)
[ -n "$started" ] && started=$(date --date="$started" +%s) && [ "$started" -lt "$boot" ] && boot=$started
find -L "$@" -newerct "@$boot" 2>/dev/null || true
"""
# The names, and then each line after its file's name. One process for them all, since a folder has dozens.
_READ_FILES = r"""
IFS=; globs=$# seen=
for glob; do for file in $glob; do
    [ -f "$file" ] || { [ -L "$file" ] && [ "$(readlink "$file")" = /dev/null ]; } || continue
    case $seen in *"<$file>"*) continue; esac; seen="$seen<$file>"
    printf '%s\0' "$file"; set -- "$@" "$file"
done; done
printf '\0'; shift $globs; grep --text --with-filename --null '' /dev/null "$@" || :
"""


class Shell(Protocol):
    """The part of a target's connection that a reader needs."""

    boots: bool

    def shell(self, script: str, *args: str, timeout: float, cap: int) -> Completed: ...

    def shell_in_copy(self, script: str, *args: str, timeout: float, cap: int) -> Completed: ...


class NoAnswer(Exception):
    """The program failed, or the host did not answer."""


class NotInstalled(NoAnswer):
    """The host lacks the program."""


class HostReader:
    """Runs read-only scripts on a host. It caches their output, so make a new one after any change.

    A script may call `booted`, and `need PROGRAM`, which ends it if that is not installed.
    Every method raises NoAnswer if its script fails.
    """

    def __init__(self, connection: Shell) -> None:
        self.boots = connection.boots
        self._connection = connection
        self._prelude = f"{PRELUDE}booted() {{ {'true' if self.boots else 'false'}; }}\n"
        self._run = cache(self._run_uncached)

    def output(self, script: str, *args: str) -> str:
        return _output(self._run(self._connection.shell, _TIMEOUT, script, *args))

    def lines(self, script: str, *args: str) -> list[str]:
        return [line.strip() for line in self.output(script, *args).splitlines() if line.strip()]

    def output_in_a_copy(self, script: str, *args: str) -> str:
        """Run a script that writes, in a throwaway copy of the host that has no network."""
        return _output(self._run(self._connection.shell_in_copy, _TIMEOUT_IN_A_COPY, script, *args))

    def has_booted_with(self, *paths: str) -> bool:
        """Return whether the host is running, and these files and folders are as its boot found them."""
        return self.boots and not self.lines(_CHANGED_SINCE_BOOT, *paths)

    def files(self, *globs: str) -> Mapping[str, str]:
        """Return the text of each file that matches, in the order of the globs and then by name."""
        names, _, lines = f"\0{self.output(_READ_FILES, *globs)}".partition("\0\0")
        found: dict[str, list[str]] = {name: [] for name in names.split("\0")[1:]}
        for line in lines.split("\n"):
            name, _, text = line.partition("\0")
            if name in found:
                found[name].append(text.replace("\0", "") + "\n")
        return {name: "".join(texts) for name, texts in found.items()}

    def _run_uncached(
        self, shell: Callable[..., Completed], timeout: float, script: str, *args: str
    ) -> Completed:
        return shell(self._prelude + script, *args, timeout=timeout, cap=8 << 20)


def _output(completed: Completed) -> str:
    if completed.code == _NOT_FOUND:
        raise NotInstalled
    if not completed.ok or completed.truncated:
        raise NoAnswer(completed.error_summary)
    return completed.text


def on_failure(command: str) -> str:
    """Return a script that prints a command's output if it fails, and nothing otherwise."""
    return f'said=$({command} 2>&1) || echo "${{said:-exit code $?}}"\n'
