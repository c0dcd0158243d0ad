"""What a fix has touched on a host, by name."""

from collections.abc import Sequence

from msgspec import Struct


class Changed(Struct, frozen=True):
    paths: Sequence[str] = ()
    """Created, changed or deleted."""
    packages: frozenset[str] = frozenset()
    """Installed, upgraded or removed."""
    units: frozenset[str] = frozenset()
    """Started or stopped, or with a file, link or drop-in among the paths."""
