"""Keep or revert OpenSCAP fixes by health, then rule, then journal.

What `__all__` lists is the public API. `Evaluation` is the public name of `Attempt`.
"""

import logging
from typing import TYPE_CHECKING

from harness.core.attempt import Attempt as Evaluation
from harness.core.verdict import Mode, Verdict
from harness.errors import HarnessError

if TYPE_CHECKING:
    from harness.evaluator.api import evaluate

__all__ = ["Evaluation", "HarnessError", "Mode", "Verdict", "evaluate"]

# A library stays silent until the program that uses it sets up logging.
logging.getLogger(__name__).addHandler(logging.NullHandler())


def __getattr__(name: str) -> object:
    # Loaded on demand, so that commands that need no history do not wait for SQLAlchemy.
    if name == "evaluate":
        from harness.evaluator.api import evaluate

        return evaluate
    raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
