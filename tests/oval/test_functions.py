import pytest

from harness.oval.variables import apply_function


@pytest.mark.parametrize(
    ("function", "attributes", "arguments", "values"),
    [
        ("concat", {}, [["a", "b"], ["1"]], ("a1", "b1")),
        ("arithmetic", {"arithmetic_operation": "multiply"}, [["2"], ["3", "4"]], ("6", "8")),
        ("substring", {"substring_start": "2", "substring_length": "-1"}, [["027"]], ("27",)),
        ("begin", {"character": "/"}, [["etc", "/etc"]], ("/etc", "/etc")),
        ("arithmetic", {"arithmetic_operation": "add"}, [["1", "x"], ["1"]], ()),
        ("substring", {"substring_start": "4", "substring_length": "1"}, [["027"]], ()),
        ("split", {"delimiter": ""}, [["a"]], ()),
        ("split", {}, [["a"]], ()),
        ("time_difference", {}, [["1"]], ()),
    ],
)
def test_a_function_gives_all_of_its_values_or_none(function, attributes, arguments, values):
    assert apply_function(function, attributes, arguments) == values


def test_a_bug_is_not_taken_for_a_value_that_cannot_be_computed(monkeypatch):
    monkeypatch.setattr("harness.oval.variables.compiled", {}.__getitem__)
    with pytest.raises(KeyError):
        apply_function("regex_capture", {"pattern": "(a)"}, [["a"]])
