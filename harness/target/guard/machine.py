"""Drive the guard on a running machine, and keep its deadline at bay for as long as we are at work.

The guard has a connection of its own, whose root shell outlives a broken sshd or sudo. So a lock-out is
mostly taken back at once, and otherwise when the lease runs out. Only a fresh login ever confirms a change.
"""

import logging
import math
import secrets
import threading
from collections.abc import Sequence
from typing import Self

from msgspec.structs import replace

from harness import retry, signals
from harness.core.text import as_bytes
from harness.errors import TargetBusy
from harness.process import Completed
from harness.target.connections import Connection
from harness.target.guard import script
from harness.target.guard.base import Ending, Needs, NotSaved, Ran
from harness.target.host import Host
from harness.target.scripts import interpreter_of

logger = logging.getLogger(__name__)

_BUSY = 75
_UNDECIDED = "/run/remediation-harness/undecided"
_LONGEST_VERB = 1800
"""Seconds. A rollback lets a package transaction finish, and then takes it back."""
_BEATS_PER_LEASE = 4
_POLL_SECONDS = 7
"""Slow enough for a host that limits or penalises logins."""
_NOTE_CAP = 256 << 20


class MachineGuard:
    def __init__(self, host: Host, line: Connection, confirm_timeout: int) -> None:
        self._host = host
        self._line = line
        self._seconds = confirm_timeout
        self._holder = secrets.token_hex(6)
        self._is_installed = False
        self._change: str | None = None
        self._fixes = 0
        self._lock = threading.RLock()
        """For the line, which the heartbeat shares."""
        self._may_renew = True
        self._closed = threading.Event()
        self._heartbeat = threading.Thread(target=self._beat, daemon=True)

    def __enter__(self) -> Self:
        self._host.connection.require_password()
        self._take_lease()
        self._heartbeat.start()
        return self

    def __exit__(self, *_: object) -> None:
        with signals.ignored():
            if self._change:
                self.roll_back()
            self._closed.set()
            self._heartbeat.join()
            # Otherwise the host is out of reach, and its guard clears up by itself.
            if self._may_renew:
                script.ask(self._line, "close", self._holder)

    def begin(self, needs: Needs, note: bytes) -> None:
        self._open()
        lines = script.reloads_of_programs() + script.lines_for(needs)
        begun = self._call(self._host.connection, "begin", self._holder, stdin=as_bytes(lines))
        if not begun.ok:
            cause = "; ".join(dict.fromkeys(begun.error_text.splitlines()[-3:])) or begun.status_text
            raise NotSaved(f"nothing was changed: {cause}")
        self._change, self._fixes = begun.text.strip(), 0
        if not self._write_note(note):
            self.mark_recorded(self.roll_back())
            raise NotSaved("nothing was changed: the guard could not write to the disk")

    def run(self, script: str, timeout: float) -> Ran:
        assert self._change
        self._fixes += 1
        text = as_bytes(self._host.prepare_for(script))
        args = [str(self._fixes), str(len(text)), str(math.ceil(timeout)), *interpreter_of(script)]
        ran = self._call(self._host.connection, "run", self._change, *args, stdin=text, longer=timeout)
        if not ran.ok:
            return Ran(replace(ran, code=None, cut_off=True, fault=ran.fault or "was cut off"))
        ending, _, output = ran.stdout.partition(b"\n")
        code, strays = ending.decode().split()
        ran = replace(ran, stdout=output)
        completed = ran.as_timed_out(timeout) if code == "timeout" else replace(ran, code=int(code))
        return Ran(completed, left_processes=strays != "-")

    def seal(self) -> None:
        assert self._change
        self._call(
            self._host.connection, "seal", self._change
        )  # The guard keeps no change that is not sealed.

    def keep(self, note: bytes | None = None) -> Ending:
        assert self._change
        if note is None or self._write_note(note):
            answer = self._call(self._host.connection, "keep", self._change, fresh=True)
            if answer.ok and (ending := self._ending(self._change, answer)).kept is not None:
                self._change = None
                return ending
        return self.roll_back()  # If the confirmation did arrive, that says so.

    def roll_back(self, note: bytes | None = None) -> Ending:
        change, self._change = self._change, None
        assert change
        self._may_renew = False
        if note:
            self._write_note(note, change)
        with self._lock:
            ending = self._ending(change, self._call(self._line, "roll-back", change))
            if ending.kept is None:
                ending = self._await_ending(change)
        if ending.kept is not None:
            self._may_renew = True
            self._line.allow_password_again()
        return ending

    def unrecorded(self) -> list[tuple[Ending, bytes]]:
        found = []
        with self._lock:
            for change in self._status().get("unrecorded", ()):
                ending = self._ending(change, script.ask(self._line, "report", change))
                note = self._call(self._line, "read-note", change, cap=_NOTE_CAP)
                found.append((ending, self._line.require(note, "read the guard's note").stdout))
        return found

    def mark_recorded(self, ending: Ending) -> None:
        if ending.kept is not None:
            with self._lock:
                self._call(self._line, "recorded", ending.change)

    # Reboots.

    def has_unbooted_changes(self) -> bool:
        with self._lock:
            return "unbooted" in self._status()

    def reboot(self) -> bool:
        """Reboot, and return whether the host came back. Unless `keep` follows, it takes back every change
        since its last good boot, and reboots once more."""
        self._open()
        wait = math.ceil(self._line.boot_timeout) + self._seconds
        with self._lock:
            armed = self._call(self._line, "reboot", self._holder, str(wait))
            self._change = self._line.require(armed, "guard the reboot").text.strip()
            self._may_renew = False
            self._line.disconnect()
        return self._host.reboot()

    def hold_again(self) -> None:
        """Renew the lease from now on. Call once the host has shown after a reboot that root can log in."""
        self._may_renew = True
        self._renew()

    # The lease.

    def _take_lease(self) -> None:
        """Wait for the lease of a caller who has gone, and for the rollback that its end sets off."""
        first = self._status().get("lease")

        def is_taken() -> bool:
            held = script.ask(self._line, "hold", self._holder, str(self._seconds))
            if held.code != _BUSY:
                return self._line.require(held, "start the guard").ok
            if self._status().get("lease") not in (first, None):
                raise busy_error(self._line)
            return False

        if not retry.wait_until(is_taken, timeout=_LONGEST_VERB, interval=2):
            raise busy_error(self._line)

    def _beat(self) -> None:
        while not self._closed.wait(self._seconds / _BEATS_PER_LEASE):
            try:
                self._renew()
            except Exception:  # The host takes the change back, which the next call finds.
                logger.warning("the guard's lease was not renewed", exc_info=True)

    def _renew(self) -> None:
        with self._lock:
            if not self._may_renew:
                return
            args = ("hold", self._holder, str(self._seconds))
            if not (self._is_installed and self._call(self._line, *args).ok):
                script.ask(self._line, *args)

    def _open(self) -> None:
        """Install the guard and see it take a trial change back, once."""
        with self._lock:
            if self._is_installed:
                self._renew()
                return
            text = as_bytes(script.text())
            opened = self._line.shell(script.INSTALL, str(len(text)), stdin=text)
            if opened.ok:
                opened = self._call(self._line, "open", self._holder, str(self._seconds))
            if opened.code == _BUSY:
                raise busy_error(self._line)
            if not opened.ok:
                raise NotSaved(f"nothing was changed: the guard {opened.error_summary}")
            self._is_installed = True

    # Asking.

    def _status(self) -> dict[str, list[str]]:
        return status_of(self._line)

    def _write_note(self, note: bytes, change: str | None = None) -> bool:
        with self._lock:
            args = (change or self._change or "", str(len(note)))
            return self._call(self._line, "note", *args, stdin=note).ok

    def _await_ending(self, change: str) -> Ending:
        """Wait for the host to decide alone. Until it has, sudo is not tried: that could lock the account."""
        connection = self._host.connection

        def has_decided() -> bool:
            return connection.run(["test", "!", "-e", _UNDECIDED], timeout=20, fresh=True, once=True).ok

        # After a reboot it waits for a login, and then reboots again.
        longest = self._seconds + 3 * connection.boot_timeout
        if not retry.wait_until(has_decided, timeout=longest, interval=_POLL_SECONDS):
            return Ending(change, kept=None)
        for each in (connection, self._line):
            each.disconnect()
            each.allow_password_again()
        return self._ending(change, script.ask(self._line, "report", change))

    def _ending(self, change: str, report: Completed) -> Ending:
        outcome, _, left = report.text.partition("\n")
        if not report.ok or outcome == "undecided":
            logger.warning("the guard on %s gave no verdict: it %s", self._line.name, report.error_summary)
            return Ending(change, kept=None)
        return Ending(change, outcome == "kept", script.names_in(left))

    def _call(
        self,
        connection: Connection,
        *args: str,
        stdin: bytes = b"",
        longer: float = 0,
        fresh: bool = False,
        cap: int = 1 << 20,
    ) -> Completed:
        argv: Sequence[str] = ["sh", script.PATH, *args]
        timeout = 60 if args[0] in ("hold", "note", "recorded") else _LONGEST_VERB + longer
        return connection.run(argv, timeout=timeout, stdin=stdin, root=True, fresh=fresh, cap=cap)


def status_of(connection: Connection) -> dict[str, list[str]]:
    """Return the lines of the guard's `status`, by their first word. This changes nothing."""
    found: dict[str, list[str]] = {}
    for line in connection.require(script.ask(connection, "status"), "ask the guard").text.splitlines():
        kind, _, rest = line.partition(" ")
        found.setdefault(kind, []).append(rest)
    return found


def busy_error(connection: Connection) -> TargetBusy:
    return TargetBusy(f"another rollout is at work on {connection.name}; wait for it to end")
