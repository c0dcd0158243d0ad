"""In each format, a derived edit changes only its own setting. `HARNESS_SEED` draws other files."""

import os
import re
import shlex
from random import Random

import pytest

from harness.core.fix import Action
from harness.fixes.derive import derive
from harness.shell import changes_of
from tests import roots
from tests.explain.content import Content, field
from tests.programs.syntaxes import SYNTAXES

SEED = os.environ.get("HARNESS_SEED", "1")
CASES = 8
# An edit may also write to apt.conf.
TRY_EACH = """
for case in /cases/*; do
    cd $case; file=$(<path); install -D -m 440 old $file
    list >before 2>&1 || echo refused >>before
    for copy in new again; do bash fix >>said 2>&1 || echo failed >>said; cp $file $copy; done
    list >after 2>&1 || echo refused >>after
    rm -f $file /etc/apt/apt.conf
done
"""


def scanned(syntax, files):
    """Return the results with one rule for each file, and those rules."""
    content = Content()
    wanted = [field("subexpression", syntax.value)] if syntax.value else []
    exists = "at_least_one_exists" if wanted else "none_exist"
    for number, path in enumerate(files):
        content.add_rule(f"case{number}", content.line_test(path, syntax.pattern, *wanted, exists=exists))
    results = content.scan(None, files).results
    return results, [results.rules[f"xccdf_own_rule_case{number}"] for number in range(len(files))]


def settings(listing, own):
    """Return the lines for the setting itself, and all others."""
    lines = [line for line in listing.splitlines() if line.strip()]
    return [line for line in lines if re.search(own, line)], [
        line for line in lines if not re.search(own, line)
    ]


@pytest.mark.parametrize("name", SYNTAXES)
def test_an_edit_changes_only_its_own_setting(tmp_path, name):
    syntax, rng = SYNTAXES[name], Random(SEED)
    files = {syntax.path.format(number): syntax.write(rng) for number in range(CASES)}
    results, rules = scanned(syntax, files)
    failing = {path: rule for path, rule in zip(files, rules, strict=True) if rule.result.is_open}
    assert len(failing) >= CASES // 4

    with roots.overlay("trixie", tmp_path / "image") as root:
        folders = {path: root / f"cases/{number}" for number, path in enumerate(failing)}
        for path, folder in folders.items():
            fix = derive(results, failing[path], survey=None)[0]
            assert fix.script, (fix.needs_person, files[path])
            folder.mkdir(parents=True)
            for part, text in (("path", path), ("old", files[path]), ("fix", fix.script)):
                (folder / part).write_text(text)
        roots.run_isolated(root, f"list() {{ eval {shlex.quote(syntax.listing)}; }}\n{TRY_EACH}", check=True)
        tried = {path: {part.name: part.read_text() for part in folders[path].iterdir()} for path in folders}

    for case in tried.values():
        shown = f"{case['old']}\n-- became --\n{case['new']}\n{case['said']}"
        _, others_before = settings(case["before"], syntax.own)
        own, others = settings(case["after"], syntax.own)
        assert "refused" not in others_before and "failed" not in case["said"], shown
        assert others == others_before, shown
        assert bool(own) == bool(syntax.wanted), shown
        assert all(re.fullmatch(syntax.wanted, line) for line in own), shown
        assert set(re.findall(r"note\d+", case["old"])) == set(re.findall(r"note\d+", case["new"])), shown
        assert case["again"] == case["new"], shown
    predicted = [each.subject for each in changes_of(fix.script) if each.action is Action.EDIT]
    if "change_stacks" in fix.script:
        predicted.remove(None)  # authselect's template, whose name only the host can tell.
    assert predicted and all(str(path).startswith("/etc/") for path in predicted), predicted
    edited = {path: case["new"] for path, case in tried.items()}
    _, rules = scanned(syntax, edited)
    assert [text for text, rule in zip(edited.values(), rules, strict=True) if rule.result != "pass"] == []
