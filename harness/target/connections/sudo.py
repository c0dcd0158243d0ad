"""Become root through sudo, and give it a password only when it asks, and only once.

To pipe the password into `sudo -S` would not do. Where sudo does not ask, the password would reach the
command and sudo's input log. Where it is wrong, sudo takes the next lines for more tries, and pam_faillock
counts even the end of the input as one. So a script on the host holds the password and watches sudo's stderr:

    MARK?  sudo's prompt. The first gets the password. At any other, sudo is killed, which PAM does not count.
    MARK!  The command has started, and gets the rest of the input.

The script passes both on to us, with `MARK-` for a prompt that it did not answer. It needs no file, and does
not rely on the connection, which may drop at any moment.
"""

import re
import secrets
from collections.abc import Sequence

from msgspec.structs import replace

from harness.config.sudo_password import SudoPassword
from harness.process import Completed
from harness.target.connections.framing import SSH_ERROR

DENIED = 1
"""sudo's exit code when it does not run the command."""

# Arguments: the mark and the command. The first line of the input is the password, which only the shell's
# builtins see. A shell has no loop of pipes, so the way back is the pipe from `:`, opened again for writing.
# With -k, sudo neither relies on a timestamp, which would hide a broken PAM, nor leaves one for others.
_WITH_PASSWORD = r"""
set +ax; unset password; mark=$1; shift
IFS= read -r password || exit 1
answer() {
    exec <&6 4>&- 5>&- 6<&-; read -r sudo
    while IFS= read -r line; do
        case $line in
        *"$mark?")
            [ -n "$password" ] || { kill -KILL "$sudo"; echo "$mark-" >&2; exit; }
            echo "$mark?" >&2; printf '%s\n' "$password"; password= ;;
        *"$mark!") echo "$mark!" >&2; (exec cat <&3 2>/dev/null) & exec cat >&2 ;;
        *) printf '%s\n' "$line" >&2 ;;
        esac
    done
}
start() {
    exec >&4 2>&5 3<&- 4>&- 5>&- 6<&-
    exec sh -c 'echo $$ >&2; exec "$@"' harness sudo -k -S -p "$mark?
" -- sh -c 'echo "$0!" >&2; exec "$@"' "$mark" "$@"
}
exec 3<&0 4>&1
: | {
    exec 5>/dev/fd/0 6<&0
    answer | start "$@" &
    exec 5>&- 2>/dev/null; wait $!; code=$?; wait; exit $code
}
"""
_TRY_AGAIN = b"Sorry, try again."
_NEEDS_TERMINAL = b"must have a tty"
_NEEDS_PASSWORD = b"a password is required"


class Sudo:
    """Start `argv(...)` with `first_input()` before its own, and hand its result to `read`."""

    def __init__(self, password: SudoPassword | None) -> None:
        self._password = password
        self._mark = secrets.token_hex(8)

    def argv(self, command: Sequence[str]) -> list[str]:
        if self._password is None:
            return ["sudo", "-n", "--", *command]
        return ["sh", "-c", _WITH_PASSWORD, "harness", self._mark, *command]

    def first_input(self) -> bytes:
        return self._password.line() if self._password else b""

    def read(self, raw: Completed, *, has_run: bool) -> Completed:
        """Note what became of the password. If sudo stood in the way, the result's `fault` says how.

        `has_run` is whether the command's own output shows that it started.
        """
        marks = re.compile(self._mark.encode() + rb"([?!-])\n")
        seen = marks.findall(raw.stderr)
        # What comes before the first mark is a banner or sudo's lecture.
        since_first_mark = marks.split(raw.stderr, maxsplit=1)[-1]
        raw = replace(raw, stderr=marks.sub(b"", since_first_mark))
        was_given, has_started, was_withheld = b"?" in seen, has_run or b"!" in seen, b"-" in seen
        is_cut_off = not was_withheld and (raw.code is None or raw.code < 0 or raw.code == SSH_ERROR)
        password = self._password
        if password and was_given:
            if has_started:
                password.was_accepted = True
            elif not (is_cut_off and password.was_accepted):  # With no answer, a new one may be wrong.
                password.is_refused = True
        if has_started or is_cut_off:
            return raw
        if password and (was_given or was_withheld):
            refusal = f"sudo refused the password from {password.source}, which is not tried again"
            cause = raw.stderr.replace(_TRY_AGAIN, b"")
            return replace(raw, code=DENIED, stderr=cause, fault=password.problem or refusal)
        if raw.code == DENIED and _NEEDS_TERMINAL in raw.stderr:
            return replace(
                raw, fault="sudoers has `requiretty`; add `Defaults:USER !requiretty` for our user"
            )
        if raw.code == DENIED and _NEEDS_PASSWORD in raw.stderr:
            return replace(
                raw, fault="sudo wants a password; give -K, or set `sudo_password_env` in [target]"
            )
        return raw
