import ast
from collections import Counter

from tests.samples import ROOT


def test_no_two_classes_share_a_name():
    """One idea per word: a search for a class must find one."""
    names = Counter(
        node.name.lstrip("_")
        for path in (ROOT / "harness").rglob("*.py")
        for node in ast.walk(ast.parse(path.read_text()))
        if isinstance(node, ast.ClassDef)
    )
    assert "Attempt" in names
    assert [name for name, count in names.items() if count > 1] == []
