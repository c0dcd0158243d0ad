"""Generate JSON Schemas from msgspec types. The docstrings of fields and enum members describe them."""

import ast
import inspect
from collections.abc import Iterable, Mapping, Sequence
from enum import Enum
from itertools import pairwise
from textwrap import dedent
from typing import Any, get_args, get_type_hints, is_typeddict

import msgspec

Schema = dict[str, Any]

DIALECT = "https://json-schema.org/draft/2020-12/schema"


def object_schema(base: Any, keys: Mapping[str, Any], optional: Sequence[str] = ()) -> Schema:
    """Return the schema of an object that has the fields of `base`, if that is not None, and `keys`."""
    classes = _classes_in([base, *keys.values()])
    types = [base, *keys.values(), *classes]
    schemas, definitions = msgspec.json.schema_components(types, schema_hook=_any_value)
    base_schema, key_schemas, references = schemas[0], schemas[1 : len(keys) + 1], schemas[len(keys) + 1 :]

    for cls, reference in zip(classes, references, strict=True):
        definition = definitions[reference["$ref"].rpartition("/")[2]]
        if issubclass(cls, Enum):
            _describe_members(cls, definition)
        else:
            _describe_fields(cls, definition)

    schema: Schema = {}
    if base is not None:
        schema |= base_schema
    if keys:
        schema["type"] = "object"
        schema["properties"] = dict(zip(keys, key_schemas, strict=True))
        schema["required"] = [key for key in keys if key not in optional]
    return schema | {"$defs": definitions}


def _any_value(annotation: type) -> Schema:
    if annotation is not object:
        raise NotImplementedError
    return {"description": "Any value."}


def _classes_in(annotations: Iterable[Any]) -> list[type]:
    """Return every Struct and Enum that can be reached from these annotations."""
    found: list[type] = []
    pending = list(annotations)
    while pending:
        annotation = pending.pop(0)
        pending += get_args(annotation)
        if not isinstance(annotation, type) or annotation in found:
            continue
        if issubclass(annotation, msgspec.Struct):
            found.append(annotation)
            pending += [field.type for field in msgspec.structs.fields(annotation)]
        elif issubclass(annotation, Enum):
            found.append(annotation)
        elif is_typeddict(annotation):
            pending += get_type_hints(annotation).values()
    return found


def _describe_fields(struct: type[Any], definition: Schema) -> None:
    docstrings: dict[str, str] = {}
    for cls in reversed(struct.__mro__):
        if issubclass(cls, msgspec.Struct) and cls is not msgspec.Struct:
            docstrings |= _attribute_docstrings(cls)
    for field in msgspec.structs.fields(struct):
        if field.name in docstrings:
            definition["properties"][field.encode_name]["description"] = docstrings[field.name]


def _describe_members(enum: type[Enum], definition: Schema) -> None:
    """JSON Schema has no description for one value of an enum, so they are listed in the enum's."""
    lines = []
    if "description" in definition:
        lines.append(definition["description"])
    for name, docstring in _attribute_docstrings(enum).items():
        lines.append(f"`{enum[name].value}`: {docstring}")
    if lines:
        definition["description"] = "\n".join(lines)


def _attribute_docstrings(cls: type) -> dict[str, str]:
    """Return the string that follows each attribute. Python discards these, so the source is parsed."""
    (definition,) = ast.parse(dedent(inspect.getsource(cls))).body
    assert isinstance(definition, ast.ClassDef)
    docstrings = {}
    for statement, following in pairwise(definition.body):
        match statement, following:
            case (
                ast.AnnAssign(target=ast.Name(name)) | ast.Assign(targets=[ast.Name(name)]),
                ast.Expr(ast.Constant(str(text))),
            ):
                docstrings[name] = " ".join(text.split())
    return docstrings
