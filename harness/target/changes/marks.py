"""The picture that `evaluate --scan` compares with. It has files unmasked, so only its user can read it."""

import hashlib
import logging
import os
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct

from harness.config.target import TargetSettings
from harness.core.regressions import EarlierResult
from harness.errors import HarnessError
from harness.folders import state_folder
from harness.target.changes.picture import Picture
from harness.target.probes import Complaints

logger = logging.getLogger(__name__)


class Mark(Struct, frozen=True):
    time: float
    picture: Picture
    complaints: Complaints
    results: Mapping[str, EarlierResult] = {}
    """By the ids of the rules that were scanned."""


def save(target: TargetSettings, mark: Mark) -> None:
    file = _file(target)
    try:
        file.parent.mkdir(mode=0o700, parents=True, exist_ok=True)
        unfinished = file.with_suffix(f".{os.getpid()}")
        unfinished.write_bytes(msgspec.msgpack.encode(mark))
        unfinished.replace(file)
    except OSError as error:
        raise HarnessError(
            "mark_failed", f"cannot keep the mark in {file.parent}: {error.strerror}"
        ) from None


def load(target: TargetSettings) -> Mark | None:
    try:
        return msgspec.msgpack.decode(_file(target).read_bytes(), type=Mark)
    except FileNotFoundError:
        return None
    except (OSError, msgspec.DecodeError) as error:
        logger.warning("the mark cannot be read, so the changes are not known: %s", error)
        return None


def forget(target: TargetSettings) -> None:
    """Call when the harness itself changes the target."""
    try:
        _file(target).unlink(missing_ok=True)
    except OSError as error:
        logger.warning("an old mark was not removed: %s", error)


def _file(target: TargetSettings) -> Path:
    places = (target.root and target.root.resolve(), target.ssh_config and target.ssh_config.resolve())
    identity = repr((target.name, target.host, target.port, *places))
    return state_folder() / "marks" / hashlib.sha256(os.fsencode(identity)).hexdigest()[:32]
