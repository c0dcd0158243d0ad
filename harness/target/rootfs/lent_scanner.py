"""This machine's oscap, for a folder that has none.

It runs inside the sandbox, on its own loader and libraries. So it sees the folder as the folder's own oscap
would, check scripts included, which its offline mode (`OSCAP_PROBE_ROOT`) does not.
"""

import re
import shutil
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from harness import process

_PLACE = "/dev/.oscap"
"""In the sandbox's memory, where no check looks."""
_LOADED = re.compile(r"^\s*(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)$", re.MULTILINE)


class LentScanner(Struct, frozen=True):
    argv: tuple[str, ...]
    mounts: tuple[str, ...]
    """Options for bubblewrap."""

    def is_run_by(self, argv: Sequence[str]) -> bool:
        return self.argv[-1] in argv


def find(oscap: str) -> LentScanner | None:
    program = shutil.which(oscap)
    if program is None:
        return None
    libraries: dict[str, Path] = {}
    loader = None
    for name, path in _LOADED.findall(process.run(["ldd", program], timeout=30).text):
        libraries[Path(name or path).name] = Path(path)
        if Path(path).name.startswith("ld-"):
            loader = Path(name or path).name
        if name.startswith("libopenscap"):  # The engine for check scripts is loaded only when needed.
            libraries |= {plugin.name: plugin for plugin in Path(path).parent.glob("libopenscap_sce.so*")}
    if loader is None:
        return None

    data = Path(program).resolve().parents[1] / "share/openscap"
    mounts = ["--ro-bind", program, f"{_PLACE}/oscap", "--ro-bind-try", str(data), f"{_PLACE}/data"]
    for name, library in libraries.items():
        mounts += ["--ro-bind", str(library), f"{_PLACE}/lib/{name}"]
    argv = (
        "env",
        f"OSCAP_SCHEMA_PATH={_PLACE}/data/schemas",
        f"OSCAP_XSLT_PATH={_PLACE}/data/xsl",
        f"OSCAP_CPE_PATH={_PLACE}/data/cpe",
        *(f"{_PLACE}/lib/{loader}", "--library-path", f"{_PLACE}/lib"),
        f"{_PLACE}/oscap",
    )
    return LentScanner(argv, tuple(mounts))
