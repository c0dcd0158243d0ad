"""Files that a program writes from others. An undo takes back those others, and has it write them again.

Their old contents are often not to be had: some are large, and some get a new date at each change.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from shlex import quote

from msgspec import Struct

from harness.core.delta import Delta, FileDelta, FileType

_SELINUX_STORE = r"/(?:var/lib|etc)/selinux/[^/]+/"
_MODULE = re.compile(rf"{_SELINUX_STORE}active/modules/")
_PLAIN_START = re.compile(r"(?:[\w/-]|\\\.)*")
# The kernel keeps a boolean's value when a policy is loaded. semanage lists the stored one after it.
_RESET_BOOLEAN = r"""if booted && selinuxenabled; then
  stored=$(semanage boolean --list | sed -En "s/^$name +\([^,]*, *(on|off)\).*/\1/p")
  [ -n "$stored" ] && setsebool "$name" "$stored" || echo "left: $name keeps its value until the next boot"
fi"""


class Generator(Struct, frozen=True):
    name: str
    outputs: re.Pattern[str]
    commands: Callable[[Delta], Sequence[str]]
    """Write the outputs again, once the other files are back."""

    def writes(self, file: FileDelta) -> bool:
        if not self.outputs.fullmatch(file.path):
            return False
        # Each change copies all of SELinux's modules. One that comes, goes or differs is the fix's own.
        is_copy = file.before and file.after and file.before.size == file.after.size
        return bool(is_copy or not _MODULE.match(file.path))


def _changed_names(delta: Delta, name: str) -> Iterator[str]:
    """Yield the first word of each line that came or went in one of the store's local files."""
    for file in delta.files:
        if file.path.endswith(f"/active/{name}"):
            old, new = (
                set(side.data.decode(errors="replace").splitlines())
                if side and side.type is FileType.FILE and side.data
                else set()
                for side in (file.before, file.after)
            )
            yield from sorted({found[0] for line in old ^ new if (found := re.match(r"[^#\s=]+", line))})


def _rebuild_selinux(delta: Delta) -> list[str]:
    # semodule leaves it as it is once the store has no local file, and it would win over the text.
    compiled = [file.path for file in delta.files if file.path.endswith("/file_contexts.local.bin")]
    commands = [f"rm -f {quote(path)}" for path in compiled]
    commands += ["if booted; then semodule --build; else semodule --build --noreload; fi"]
    for name in _changed_names(delta, "booleans.local"):
        if re.fullmatch(r"\w+", name):
            commands += [f"name={name}", _RESET_BOOLEAN]
    for pattern in _changed_names(delta, "file_contexts.local"):
        start = _PLAIN_START.match(pattern)
        if start and (path := start[0].replace("\\", "")).strip("/"):
            commands.append(f"relabel -R -- {quote(path)}*")
    return commands


GENERATORS = (
    Generator(
        "authselect",
        re.compile(r"/(?:etc|var/lib)/authselect/(?:\w+-auth|postlogin|nsswitch\.conf|dconf-\w+)"),
        lambda _: ["authselect apply-changes"],
    ),
    Generator(
        "update-crypto-policies",
        re.compile(r"/etc/crypto-policies/(?:back-ends|state)/.+"),
        lambda _: ["update-crypto-policies --no-reload"],
    ),
    Generator(
        "semodule",
        re.compile(
            rf"{_SELINUX_STORE}(?:active/(?![^/]*\.local$|disable_dontaudit$)[^/]+|active/modules/.+|policy/.+"
            r"|[^/]*\.LOCK|contexts/files/file_contexts(?:\.local\.bin|(?:\.homedirs)?(?:\.bin)?)|seusers|\.policy\.sha512)"
        ),
        _rebuild_selinux,
    ),
)


def is_generated(file: FileDelta) -> bool:
    """Its program may make it a link or a file, as crypto-policies does without and with a subpolicy."""
    return any(generator.writes(file) for generator in GENERATORS)
