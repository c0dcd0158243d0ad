import pytest

from harness.config.target import TargetSettings
from harness.errors import HarnessError
from harness.loop import fleet


@pytest.mark.parametrize("jobs", [1, 2])
def test_an_unforeseen_fault_on_one_target_is_raised_once_the_rest_have_run(jobs):
    names, ran = [f"web{number}" for number in range(8)], []

    def work(target):
        ran.append(target.name)
        if target.name == "web0":
            raise ZeroDivisionError
        if target.name == "web1":
            raise HarnessError("host_unhealthy", "nginx is down")

    targets = [TargetSettings(name=name) for name in names]
    with pytest.raises(ExceptionGroup, match=r"web0.*web1: nginx is down") as raised:
        fleet.on_each_target(targets, work, jobs)
    assert (sorted(ran), raised.group_contains(ZeroDivisionError)) == (names, True)
