"""With HARNESS_FORBID_SKIPS=1, as in CI, a test that skips fails, unless it only lacks the corpus.

This judges pytest's reports, so it holds however the test came to skip.
"""

import os

import pytest

from tests.corpus import NO_CORPUS


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True, tryfirst=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _fail_if_skipped(report):
    is_skip = report.skipped and not hasattr(report, "wasxfail")
    if is_skip and os.environ.get("HARNESS_FORBID_SKIPS") == "1":
        _, _, reason = report.longrepr
        if NO_CORPUS not in reason:
            report.outcome = "failed"
            report.longrepr = f"{reason} (HARNESS_FORBID_SKIPS=1 makes this a failure)"
    return report
