"""`harness report`."""

import click

from harness.cli.lazy import LazyGroup


@click.group(
    cls=LazyGroup,
    package=__name__,
    sections={
        "After a run": ("run", "html", "drift", "changes", "gaps"),
        "Tune a model": ("loop", "workers"),
    },
)
def report() -> None:
    """Read the history: gaps, a night's results, and how well the loop works."""
