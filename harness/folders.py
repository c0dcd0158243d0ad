"""Where the harness keeps files that belong to no one history."""

import os
from pathlib import Path


def state_folder() -> Path:
    """Return the folder for locks, marks and the crash log. It may not exist yet."""
    return Path(os.environ.get("XDG_STATE_HOME") or Path.home() / ".local/state", "remediation-harness")
