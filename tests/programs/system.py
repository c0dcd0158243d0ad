"""A Debian 13 root folder, scanned with our own rules or with their twins in the SCAP Security Guide."""

from contextlib import contextmanager

import pytest

from harness import programs
from harness.config.target import HealthSettings, ScanSettings, TargetSettings
from harness.core import survey
from harness.evaluator.harm import losses_in
from harness.fixes.derive import derive, derive_in_force
from harness.target.target import open_target
from tests.corpus import DEBIAN_13
from tests.programs.rules import RULES, write_data_stream

OWN, GUIDE = "own", "guide"
BENCHMARKS = [OWN, GUIDE] if DEBIAN_13.exists() else [OWN]

on_both_benchmarks = pytest.mark.parametrize("opened_folder", BENCHMARKS, indirect=True)
"""Run a test on the guide too, if it is there. Each rule that the test names needs its `in_guide`."""

DIGEST = "find /etc -type f ! -name '*-' -exec sha256sum {} + | sort | sha256sum"


def add(path, *lines):
    """Return a script that appends lines to a file."""
    text = "".join(f"{line}\n" for line in lines)
    return f"mkdir -p $(dirname {path}); cat >>{path} <<'END'\n{text}END\n"


def losses_by(script, system, before):
    """Run a script in /etc, return what it costs compared with the survey `before`, and take it back."""
    try:
        system.host.mark()
        system.run(f"set -e; cd /etc\n{script}")
        delta = system.host.changed()
        after = system.host.survey(delta.touched)
    finally:
        system.host.connection.workspace.drop_draft()
    losses = [*survey.lost_abilities(before, after), *programs.loosened(before, after), *losses_in(delta)]
    return [loss.what for loss in losses]


@contextmanager
def open_system(root, benchmark, scratch):
    if benchmark == GUIDE:
        scan = ScanSettings(content=DEBIAN_13, profile="cis_level1_server")
    else:
        scan = ScanSettings(content=write_data_stream(scratch))
    settings = TargetSettings(root=root, workspace=scratch / "workspace")
    with open_target(settings, HealthSettings(), scan, in_run=True) as target:
        yield System(target, benchmark)


class System:
    """Its methods take a rule by its name in `RULES`."""

    def __init__(self, target, benchmark):
        self.host = target.host
        self.scanner = target.scanner
        self._benchmark = benchmark

    def run(self, script):
        """Run a script that must succeed, and return its output."""
        done = self.host.apply(script, 120)
        assert done.ok, done.output
        return done.text

    def rule_id(self, name):
        if self._benchmark == GUIDE:
            return f"xccdf_org.ssgproject.content_rule_{RULES[name].in_guide}"
        return f"xccdf_own_rule_{name}"

    def judge(self, name):
        """Return the scanner's result, and what the program has in force."""
        results, rule = self._scan(name)
        return results.by_rule[rule.rule], self._in_force(results, rule)

    def derive(self, name):
        """Return the best fix for a rule that fails, or that passes and is not in force."""
        results, rule = self._scan(name)
        if results.by_rule[rule.rule].failing:
            return derive(results, rule)[0]
        effective = self._in_force(results, rule)
        assert effective.doubt, f"{name} passes and is in force, so there is nothing to fix"
        return derive_in_force(results, rule, effective)

    def fix(self, name):
        """Apply the derived fix, and return its script."""
        fix = self.derive(name)
        assert fix.script, fix
        self.run(fix.script)
        return fix.script

    def assert_one_fix_is_enough(self, name):
        """The derived fix passes, takes effect, leaves every program able to load, and can run twice."""
        script = self.fix(name)
        once = self.run(DIGEST)
        self.run(script)
        assert self.run(DIGEST) == once, script
        result, effective = self.judge(name)
        assert (result, effective.doubt) == ("pass", None), script
        touched = [word for word in script.split() if word.startswith("/etc/")]
        load_errors = self.host.load_errors(touched)
        assert not any(load_errors.values()), load_errors

    def _scan(self, name):
        results = self.scanner.scan([self.rule_id(name)])
        return results, results.rules[self.rule_id(name)]

    def _in_force(self, results, rule):
        return self.host.effective(results, [rule])[rule.rule]
