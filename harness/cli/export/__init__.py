"""`harness export`."""

import click

from harness.cli.lazy import LazyGroup


@click.group(
    cls=LazyGroup,
    package=__name__,
    sections={"For other hosts": ("script", "ansible"), "For an assessor": ("checklist", "gap", "evidence")},
)
def export() -> None:
    """Take the accepted fixes to other hosts, or the evidence to an assessor."""
