import pickle

import pytest

from harness import HarnessError, errors, evaluate
from tests.samples import results


def test_an_error_with_a_class_keeps_its_public_code_and_survives_a_process_pool():
    with pytest.raises(errors.RuleNotFound) as caught:
        evaluate("no_such_rule", results("plain"), health="ok")
    copy = pickle.loads(pickle.dumps(caught.value))
    assert isinstance(copy, HarnessError)
    assert (copy.code, copy.message) == ("rule_not_found", caught.value.message)
