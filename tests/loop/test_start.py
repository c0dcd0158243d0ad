"""What `run` refuses before it reaches any host."""

import pytest

from tests.command import configure

TWO_TARGETS = "[[target]]\nname = 'a'\n[[target]]\nname = 'b'"


@pytest.mark.parametrize(
    ("config", "arguments", "code"),
    [
        ("", [], "target_missing"),
        ("target.host = 'localhost'", [], "snapshots_missing"),
        (TWO_TARGETS, ["--target", "c"], "target_unknown"),
        ("target = {name = 'a', host = 'localhost'}", ["--target", "c"], "target_unknown"),
        ("[[target]]\n[[target]]", [], "config_invalid"),
        ("[[worker]]\nkind = 'vendor'\n[[worker]]\nkind = 'vendor'", [], "config_invalid"),
    ],
)
def test_a_run_needs_a_host_and_snapshots(cli, config, arguments, code):
    configure(config)
    ran = cli("run", "--json", *arguments)
    assert (ran.code, ran.json["error"]["code"]) == (2, code)


def test_with_several_targets_evaluate_needs_one_named_unless_health_has_failed(cli):
    configure(TWO_TARGETS)
    assert "pick one with --target: a, b" in cli("evaluate", rule="any", health="ok").err
    assert cli("evaluate", rule="any", health="failed").code == 1
