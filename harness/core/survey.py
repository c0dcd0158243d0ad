"""A survey of a host: what works on it, and how strict its settings are.

One is taken before a fix and one after. What no longer works is a loss, and so is a setting that has
become looser. A loss is a failed health check, unless the site consents or the rule is meant to cause it.
"""

from collections.abc import Collection, Iterator, Mapping, Sequence
from enum import StrEnum
from fnmatch import fnmatchcase

from msgspec import Struct
from msgspec.structs import replace

from harness.core.evidence import Check
from harness.core.text import clip, one_line, pluralize

LOST_CHECK = "still works"
LOOSENED_CHECK = "nothing loosened"
PART_OF_A_PACKAGE = "part of a package"
"""The subject of an ability that goes when its package is removed, as a service does."""
GROUP_MEMBERS = "members of groups"
_LONGEST_CAUSE = 200


class Stake(StrEnum):
    """What it takes for a fix to be kept that causes the loss."""

    IN_USE = "in_use"
    """The host shows that somebody relies on it, so it takes the site's consent."""
    AVAILABLE = "available"
    """Nothing shows that it is used. A rule that is about it may take it away."""
    SIDE_EFFECT = "side_effect"
    """No rule needs this loss, so it takes another fix."""


class Ability(Struct, frozen=True):
    """Something that was tried on a host."""

    name: str
    """What works, as a clause: "deploy can use sudo". It is the same in every survey."""
    loss: str
    """What it is to lose it, in words that follow "this would"."""
    works: bool = True
    cause: str = ""
    """What the program said, if it does not work."""
    stake: Stake = Stake.IN_USE
    subjects: tuple[str, ...] = ()
    """The units, packages or settings that a rule is about if it is meant to take this away."""
    errors: tuple[str, ...] = ()
    """What it prints although it works. A new one is a loss too."""
    denials: tuple[str, ...] = ()
    """What the host's security policy has refused it. A new one counts as its loss."""
    survives_boot: bool = True
    may_vanish: bool = False
    """Whether it is no loss if a later survey finds nothing of this name to try."""
    is_reported: bool = True
    """False for one of hundreds, such as a package."""


class Setting(Struct, frozen=True):
    """A value in force, for which the program knows which way is stricter."""

    name: str
    value: str
    scope: str = ""
    """For whom it holds, if not for all: "for Match User backup"."""
    is_default: bool = False
    """Whether no file sets it. A default is no choice of the site's, and may be replaced."""


class Findings(Struct, frozen=True):
    abilities: tuple[Ability, ...] = ()
    settings: tuple[Setting, ...] = ()
    has_settings: bool = True
    """False if they could not be read, as when the program is not installed."""
    error: str | None = None
    """Why the program could not be tried."""


Survey = Mapping[str, Findings]
"""By program. One that was not asked is left out."""


class Loss(Struct, frozen=True):
    """Something that a fix took away or loosened."""

    what: str
    """In words that follow "this would"."""
    stake: Stake = Stake.IN_USE
    cause: str = ""
    program: str = ""
    subjects: tuple[str, ...] = ()
    is_loosening: bool = False
    consented: bool = False
    """Whether the site allows it, so that it does not count against the fix."""

    @property
    def in_words(self) -> str:
        return f"{self.what} ({self.cause})" if self.cause else self.what


def lost_abilities(before: Survey, after: Survey) -> Iterator[Loss]:
    for program in sorted(after.keys() & before.keys()):
        if error := after[program].error:
            if before[program].abilities:
                yield Loss(f"keep {program} from being tried", cause=_brief(error), program=program)
            continue
        now = {ability.name: ability for ability in after[program].abilities}
        for old in before[program].abilities:
            new = now.get(old.name)
            if not old.works or (new is None and old.may_vanish):
                continue
            if new is None:
                # It went with its account or its program, and a site may consent to that.
                stake = Stake.IN_USE if old.stake is Stake.SIDE_EFFECT else old.stake
                yield Loss(old.loss, stake, "", program, old.subjects)
            elif not new.works:
                yield Loss(old.loss, old.stake, _brief(new.cause), program, old.subjects)
            elif denied := [each for each in new.denials if each not in old.denials]:
                yield Loss(old.loss, old.stake, _brief(denied[0]), program, old.subjects)
            elif len(new.errors) > len(old.errors):  # An old one may have another time or path in it.
                error = next((each for each in new.errors if each not in old.errors), new.errors[-1])
                yield Loss(f"add an error where {old.name}", Stake.SIDE_EFFECT, _brief(error), program)


def working(survey: Survey) -> list[Ability]:
    return [each for findings in survey.values() for each in findings.abilities if each.works]


def lost_in_reboot(first: Survey, latest: Survey, rebooted: Survey) -> set[str]:
    """Return the names of the abilities that a host had at both times, and lacks after a reboot."""
    answered = {name: latest[name] for name in latest.keys() & rebooted.keys() if not rebooted[name].error}
    had_at_first = {each.name for each in working(first) if each.survives_boot}
    lasting = {each.name for each in working(answered) if each.survives_boot} & had_at_first
    return lasting - {each.name for each in working(rebooted)}


def weigh(losses: Sequence[Loss], rule_subjects: Collection[str], *, consent: bool) -> list[Loss]:
    """Drop the losses that the rule is meant to cause, and mark those that the site allows.

    `rule_subjects` are the units, packages and settings that the rule is about, as globs.
    """
    weighed = []
    for loss in losses:
        is_meant = any(fnmatchcase(name, glob) for name in loss.subjects for glob in rule_subjects)
        if not (is_meant and loss.stake is Stake.AVAILABLE):
            weighed.append(replace(loss, consented=consent and loss.stake is not Stake.SIDE_EFFECT))
    return sorted(dict.fromkeys(weighed), key=lambda loss: (list(Stake).index(loss.stake), loss.program))


def checks_of(losses: Sequence[Loss]) -> list[Check]:
    """Return a failed health check for what was lost, and one for what was loosened."""
    checks = []
    for name, is_loosening in ((LOST_CHECK, False), (LOOSENED_CHECK, True)):
        found = [loss.in_words for loss in losses if loss.is_loosening == is_loosening and not loss.consented]
        if found:
            detail = f"this would {summary(found)}"
            checks.append(Check(name, ok=False, detail=detail, output="\n".join(found)))
    return checks


def summary(losses: Sequence[str]) -> str:
    """Name the first loss, and count the others, which mostly follow from it."""
    if len(losses) == 1:
        return losses[0]
    return f"{losses[0]}, with {pluralize(len(losses) - 1, 'other loss', 'other losses')}"


def _brief(cause: str) -> str:
    return clip(one_line(cause), _LONGEST_CAUSE)
