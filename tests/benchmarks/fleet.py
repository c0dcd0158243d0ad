"""Apply a plan to 10 and to 50 root folders, of which one of the last fails. `make bench-fleet`."""

import os
import subprocess
import tempfile
import time
from collections import Counter
from contextlib import ExitStack, chdir
from pathlib import Path

from tests import live, nights, roots
from tests.command import HARNESS


def measure(count):
    with ExitStack() as stack:
        hosts = [stack.enter_context(roots.overlay("bookworm", Path(f"{count}-{n}"))) for n in range(count)]
        (hosts[-10 if count > 10 else -5] / "etc/odd").touch()
        nights.configure("".join(nights.folder_target(host, host.name, "[[target]]") for host in hosts))
        began = time.monotonic()
        command = [*HARNESS, "apply", "plan.toml", "--db", f"{count}.db"]
        process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True)
        lines = Counter(line.split()[0] for line in process.stdout if ": 1 " not in line)
        _, status, usage = os.wait4(process.pid, 0)
        fixed = sum((host / "etc/a.conf").exists() for host in hosts)
        broken = sum((host / "etc/broken").exists() for host in hosts)
    print(
        f"{count} targets: exit {os.waitstatus_to_exitcode(status)}, {dict(lines)}, {fixed} have the fix, "
        f"{broken} are broken, {time.monotonic() - began:.0f} s, peak {usage.ru_maxrss >> 10} MB",
        flush=True,
    )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder, chdir(folder):
        os.environ["XDG_STATE_HOME"] = f"{folder}/state"
        live.rehearse(nights.switch("a", fix=nights.enable("a") + "[ ! -e /etc/odd ] || touch /etc/broken"))
        for count in (10, 50):
            measure(count)
