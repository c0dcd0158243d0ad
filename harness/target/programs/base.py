"""What the harness needs to know of a program, and the means to ask it."""

from collections.abc import Mapping, Sequence
from fnmatch import fnmatchcase
from functools import cache

from harness.oval.readings import ProgramAnswer, SettingQuery
from harness.process import Completed
from harness.target.connections import Connection

AFTER_BOOT = "after boot"
NOW = "now"

_ABSENT = 127
_TIMEOUT = 90
_PRELUDE = """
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
# Overlays in namespaces that end with the script, so that nothing which it writes, starts or sends gets out.
# Other mounts are left out. Logs are not copied, since to add a line would copy a whole one into memory.
_IN_A_COPY = r"""
exec unshare --mount --net --ipc --pid --fork --kill-child sh -ec '
    mount -n -t tmpfs tmpfs /run; mkdir /run/root
    for folder in / /etc /opt /tmp /usr /usr/local /var /var/lib /var/tmp; do
        [ $folder = / ] || { [ ! -L $folder ] && mountpoint -q $folder; } || continue
        layer=$(mktemp -d -p /run); mkdir $layer/upper $layer/work; chmod --reference=$folder $layer/upper
        layers=lowerdir=$folder,upperdir=$layer/upper,workdir=$layer/work
        mount -n -t overlay -o $layers overlay /run/root$folder
    done
    cd /run/root; mkdir -p var/log
    mount -n -t tmpfs -o mode=755 tmpfs run; mount -n -t tmpfs -o mode=755 tmpfs var/log
    mount -n -t proc proc proc; mount -n --rbind /sys sys; mount -n --bind -o ro /dev dev
    exec chroot . sh -c "$0"' "$1"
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


class NoAnswer(Exception):
    """The program failed, or the host did not answer."""


class NotInstalled(NoAnswer):
    pass


class Asker:
    """Runs scripts that only read, each once. So it is good for one state of the host.

    A script may call `need PROGRAM`, which ends it if that is not installed, and `booted`.
    """

    def __init__(self, connection: Connection) -> None:
        self.boots = connection.boots
        self._connection = connection
        self._prelude = f"{_PRELUDE}booted() {{ {'true' if self.boots else 'false'}; }}\n"
        self._run = cache(self._run_anew)

    def output(self, script: str, *args: str) -> str:
        completed = self._run(script, *args)
        if completed.code == _ABSENT:
            raise NotInstalled
        if not completed.ok or completed.truncated:
            raise NoAnswer(completed.complaint)
        return completed.text

    def lines(self, script: str, *args: str) -> list[str]:
        return [line.strip() for line in self.output(script, *args).splitlines() if line.strip()]

    def lines_in_a_copy(self, script: str) -> list[str]:
        """Run a script that writes, in a throwaway copy of the host. A root folder's sandbox is one."""
        return self.lines(_IN_A_COPY, self._prelude + script) if self.boots else self.lines(script)

    def has_booted_with(self, *paths: str) -> bool:
        """Return whether the host is running, and these files and folders are as its boot found them."""
        return self.boots and not self.lines(_CHANGED_SINCE_BOOT, *paths)

    def files(self, *globs: str) -> Mapping[str, str]:
        """The texts of those that exist, in the order of the globs and then of their names."""
        names, _, lines = f"\0{self.output(_READ_FILES, *globs)}".partition("\0\0")
        found: dict[str, list[str]] = {name: [] for name in names.split("\0")[1:]}
        for line in lines.split("\n"):
            name, _, text = line.partition("\0")
            if name in found:
                found[name].append(text.replace("\0", "") + "\n")
        return {name: "".join(texts) for name, texts in found.items()}

    def _run_anew(self, script: str, *args: str) -> Completed:
        return self._connection.shell(self._prelude + script, *args, timeout=_TIMEOUT, cap=8 << 20)


class Program:
    """Its methods raise NoAnswer."""

    name: str
    files: Sequence[str] = ()
    """Globs, in which `*` also matches a slash."""
    kinds: Sequence[str] = ()
    """The types of test, besides those of its files' lines, that it answers."""
    load_script: str | None = None
    """Prints what would keep the program from loading its files, and nothing if they are sound."""

    @property
    def checks_loading(self) -> bool:
        return self.load_script is not None or type(self).complaints is not Program.complaints

    def reads(self, path: str) -> bool:
        return any(fnmatchcase(path, glob) for glob in self.files)

    def complaints(self, host: Asker) -> list[str]:
        assert self.load_script
        return host.lines(self.load_script)

    def answer(self, query: SettingQuery, host: Asker) -> ProgramAnswer | None:
        """None if the query is not about one of its settings."""
        return None


def on_failure(command: str) -> str:
    """Shell that prints all that a command said if it fails, and nothing otherwise."""
    return f'said=$({command} 2>&1) || echo "${{said:-exit code $?}}"\n'


def without_comments(text: str) -> list[str]:
    """The lines that say something, for formats in which `#` starts a comment anywhere."""
    lines = (line.partition("#")[0].strip() for line in text.splitlines())
    return [line for line in lines if line]
