"""oscap unpacks check scripts into /tmp, which the same profiles mount noexec."""

import subprocess
from pathlib import Path

from harness import process
from harness.config.site import Site
from harness.config.target import ScanSettings
from harness.scap.content import SCRIPT_CHECK
from harness.target.connections.base import Connection
from harness.target.scanner import SCRIPT_HELPER, Scanner
from tests import nights, roots

NOEXEC = """
mount --bind "$0" "$0"; mount -t proc proc "$0/proc"; mount --rbind /dev "$0/dev"; ip link set lo up
for folder in tmp var/tmp; do mount -t tmpfs -o noexec tmpfs "$0/$folder"; done
exec chroot "$0" "$@"
"""


class WithNoexec(Connection):
    """The sandbox of a root folder mounts nothing."""

    boots = True

    def __init__(self, root):
        self.name = str(root)

    def run(self, argv, *, timeout, stdin=b"", cap=1 << 20, **_):
        private = ["unshare", "--mount", "--net", "--pid", "--fork", "--kill-child"]
        return process.run(
            [*private, "sh", "-ec", NOEXEC, self.name, *argv], timeout=timeout, stdin=stdin, cap=cap
        )

    command_line = reconnect = reboot = change = shell_in_copy = __exit__ = None


def test_check_scripts_run_though_tmp_is_noexec(tmp_path):
    nights.content(nights.switch("other"))  # A data stream must have some OVAL.
    rules = ""
    for result in ("PASS", "FAIL"):
        Path(f"{result}.sh").write_text(f"#!/usr/bin/env bash\n[[ $BASH ]] && exit $XCCDF_RESULT_{result}\n")
        check = f'<check system="{SCRIPT_CHECK}"><check-content-ref href="{result}.sh"/></check>'
        rules += f'<Rule id="{nights.full(result)}" selected="true"><title>t</title>{check}</Rule>'
    Path("xccdf.xml").write_text(
        Path("xccdf.xml").read_text().replace("</Benchmark>", f"{rules}</Benchmark>")
    )
    subprocess.run(["oscap", "ds", "sds-compose", "xccdf.xml", "content.xml"], check=True)
    with roots.overlay("trixie", tmp_path / "image") as root:
        assert not list(root.glob(f"usr/*bin/{SCRIPT_HELPER}"))
        results = Scanner(WithNoexec(root), ScanSettings(content=Path("content.xml")), Site()).scan()
    assert [results.by_rule[nights.full(name)] for name in ("PASS", "FAIL")] == ["pass", "fail"]
