"""Read a TOML file of settings into any Struct, with errors that name the key and the closest valid one."""

import re
import tomllib
from collections.abc import Sequence
from pathlib import Path
from typing import Any, TypeVar

import msgspec
from msgspec.inspect import CollectionType, StructType, Type, UnionType, type_info

from harness.config.sudo_password import SudoPassword
from harness.core.text import closest_hint
from harness.errors import HarnessError
from harness.readers.source import MIB, expand_user, read_text

Table = dict[str, Any]
T = TypeVar("T", bound=msgspec.Struct)

_UNKNOWN_FIELD = re.compile(r"Object contains unknown field `(.*)`", re.DOTALL)
_PATH_STEP = re.compile(r"[\w-]+")


def read(file: Path) -> Table:
    try:
        return tomllib.loads(read_text(file, limit=MIB, code="config_invalid"))
    except (ValueError, RecursionError) as error:
        raise HarnessError("config_invalid", f"{file} is not valid TOML: {error}") from None


def convert(tables: Table, struct: type[T], file: Path) -> T:
    """Validate the tables that were read from `file`. Fields of type Path are resolved against its folder."""

    def decode_path(kind: type, value: object) -> Path:
        if kind is SudoPassword:
            raise TypeError("A password does not belong in a file; name its variable in `sudo_password_env`")
        if kind is not Path or not isinstance(value, str):
            raise TypeError("Expected a path")
        return resolve(value, file)

    try:
        return msgspec.convert(tables, struct, dec_hook=decode_path)
    except msgspec.ValidationError as error:
        message = describe_error(str(error)) + _closest_key(str(error), struct, tables)
        raise HarnessError("config_invalid", f"{file}: {message}") from None


def resolve(path: str, file: Path) -> Path:
    """Make a path from `file` absolute, so that it means the same from any working directory."""
    return file.absolute().parent / expand_user(path)


def describe_error(message: str) -> str:
    """Turn msgspec's "Object contains unknown field `b` - at `$.a`" into "unknown key a.b"."""
    problem, path = _split_error(message)
    if unknown := _UNKNOWN_FIELD.fullmatch(problem):
        key = ".".join(part for part in (path, unknown[1]) if part)
        return f"unknown key {key}"
    if path:
        return f"{path}: {problem}"
    return problem


def _split_error(message: str) -> tuple[str, str]:
    problem, _, path = message.partition(" - at `$.")
    return problem, path.rstrip("`")


def _closest_key(message: str, struct: type, tables: Table) -> str:
    """Return a hint to append to an error about an unknown key. It is empty if no valid key is close."""
    problem, path = _split_error(message)
    unknown = _UNKNOWN_FIELD.fullmatch(problem)
    if not unknown:
        return ""
    return closest_hint(unknown[1], _valid_keys(type_info(struct), tables, _PATH_STEP.findall(path)))


def _valid_keys(kind: Type, value: object, path: Sequence[str]) -> list[str]:
    """Return the keys that the table at `path` may have. `value` tells which member of a union applies."""
    match kind, value:
        case UnionType(), _:
            return [key for member in kind.types for key in _valid_keys(member, value, path)]
        case CollectionType(), list(items) if path:
            return _valid_keys(kind.item_type, items[int(path[0])], path[1:])
        case StructType(), dict(table) if table.get(kind.tag_field, kind.tag) == kind.tag:
            fields = {field.encode_name: field.type for field in kind.fields}
            if not path:
                return list(fields)
            if path[0] in fields:
                return _valid_keys(fields[path[0]], table[path[0]], path[1:])
    return []
