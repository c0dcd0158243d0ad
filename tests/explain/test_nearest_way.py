"""The decisions that a run takes on a rule's requirements."""

from pathlib import Path

import pytest

from harness.oval.nearest_way import needs_package_change, needs_reboot, paths_at_fault
from tests.explain.content import all_of, field


@pytest.mark.parametrize(("stored", "lags"), [("Other", True), ("Linux", False)])
def test_a_reboot_is_needed_only_if_the_file_is_right(content, stored, lags):
    path = Path("sysctl.conf").resolve()
    path.write_text(f"kernel.ostype = {stored}\n")
    on_disk = content.line_test(str(path), r"^kernel.ostype = (\w+)", field("subexpression", "Other"))
    sysctl = content.object("sysctl", field("name", "kernel.ostype"))
    scan = content.scan(all_of(on_disk, content.test("sysctl", sysctl, field("value", "Other"))))
    assert needs_reboot(scan.results, scan.rule) is lags
    assert (str(path) in paths_at_fault(scan.results, scan.rule)) is not lags
    assert not needs_package_change(scan.results, scan.rule)
