"""What the parts of one run share."""

from dataclasses import dataclass, field

from harness.config import Config
from harness.core.evidence import Entry
from harness.loop.keeper import Keeper
from harness.loop.log import Log
from harness.loop.survey import Survey
from harness.target.host import Host
from harness.workers.ladder import Ladder


@dataclass(frozen=True)
class Night:
    config: Config
    host: Host
    log: Log
    keeper: Keeper
    survey: Survey
    ladder: Ladder
    old_noise: list[Entry] = field(default_factory=list)
    """Journal noise that no later fix is to be blamed for."""
