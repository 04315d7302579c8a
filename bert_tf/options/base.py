"""What all options share: help text, and checks that name the flag."""

import dataclasses
import difflib
import math
import numbers
import os
import types
import typing
from collections.abc import Callable, Mapping, Sequence
from typing import Any, Literal

from bert_tf.errors import UsageError

Source = Any  # A file, a folder, several of those, "-" for standard input, or a DataFrame.
Rule = tuple[Callable[[Any], bool], str]

POSITIVE: Rule = (lambda value: 0 < value < math.inf, "above 0")
NOT_NEGATIVE: Rule = (lambda value: 0 <= value < math.inf, "0 or more")
FRACTION: Rule = (lambda value: 0 <= value < 1, "at least 0 and below 1")
PROBABILITY: Rule = (lambda value: 0 <= value <= 1, "from 0 to 1")
SEED: Rule = (lambda value: 0 <= value < 2**31, f"from 0 to {2**31 - 1}")

MAX_TEXT_CHARACTERS = 100_000

BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}

Precision = Literal["auto", "float32", "bfloat16", "float16"]


def flag(
    help: str, default: Any = dataclasses.MISSING, rule: Rule | None = None, **traits: bool
) -> Any:
    """Traits: `positional`; `path`; `repeated` if each use of the flag adds a value; `verbatim`
    if commas do not separate values; `recipe` if the value shapes trained weights.
    """
    return dataclasses.field(default=default, metadata={"help": help, "rule": rule, **traits})


def nearest_name(name: str, names: Sequence[str]) -> str | None:
    """The option that a user may have meant."""
    containing = [known for known in names if name and name.replace("-", "_") in known]
    return next(iter(containing or difflib.get_close_matches(name, names, 1)), None)


def kind_of(field: dataclasses.Field) -> Any:
    """The field's type without `None` and, for a union, its first member."""
    is_union = typing.get_origin(field.type) in (types.UnionType, typing.Union)
    return typing.get_args(field.type)[0] if is_union else field.type


@dataclasses.dataclass(frozen=True, kw_only=True)
class Options:
    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):
            if (value := getattr(self, field.name)) is not None:
                object.__setattr__(self, field.name, _checked(field, value))


def _checked(field: dataclasses.Field, value: Any) -> Any:
    """Strings, which is how flags and config files arrive, become the field's type."""
    kind, origin = kind_of(field), typing.get_origin(kind_of(field))
    name = field.name.upper() if field.metadata.get("positional") else f"--{field.name}"
    if isinstance(value, os.PathLike):
        value = os.fspath(value)
    if origin is Literal and value not in typing.get_args(kind):
        raise UsageError(f"{name} is {value}. Choose from {', '.join(typing.get_args(kind))}.")
    if origin is tuple:
        items: Any = [value] if isinstance(value, str | numbers.Real) else value
        if not field.metadata.get("verbatim") and isinstance(value, str):
            items = value.replace("，", ",").split(",")
        element = typing.get_args(kind)[0]
        return tuple(_converted(name, element, item, field.metadata["rule"]) for item in items)
    if kind is Source and isinstance(value, list | tuple):
        if not value:
            raise UsageError(f"{name} is empty. Give it a path.")
        paths = tuple(_checked(field, path) for path in value)
        return paths if len(paths) > 1 else paths[0]
    if isinstance(value, str) and field.metadata.get("path"):
        if not value:
            raise UsageError(f"{name} is empty. Give it a path.")
        return os.path.expanduser(value)
    return _converted(name, kind, value, field.metadata["rule"])


def _converted(name: str, kind: Any, value: Any, rule: Rule | None) -> Any:
    if kind is bool:
        if str(value).lower() not in BOOLEANS:
            raise UsageError(f"{name} is {value}. Give true or false.")
        return BOOLEANS[str(value).lower()]
    if kind in (int, float):
        try:
            value = kind(str(value))
        except ValueError:
            wanted = "a whole number" if kind is int else "a number"
            raise UsageError(f"{name} is {value}. Give {wanted}.") from None
    elif kind is str and isinstance(value, list | tuple):  # Such as several label columns.
        value = ",".join(map(str, value))
    elif kind is str and isinstance(value, os.PathLike):
        value = os.fspath(value)
    elif kind is str and not isinstance(value, Mapping | Sequence):
        value = str(value)
    if rule and not rule[0](value):
        raise UsageError(f"{name} is {value}. It must be {rule[1]}.")
    return value


Quoting = Literal["double", "escaped", "spark", "none"]


@dataclasses.dataclass(frozen=True, kw_only=True)
class ReaderOptions(Options):
    """Of every command that reads a user's file."""

    encoding: str | None = flag("the file's encoding, such as gb18030 (default: detected)", None)
    delimiter: str | None = flag(
        r"what separates cells: any string, tab, space, \x01, or none (default: detected)",
        None,
        (lambda value: bool(value) and not set(value) & set('"\r\n'), "free of quotes and breaks"),
    )
    quoting: Quoting | None = flag("how a delimited file writes quotes (default: detected)", None)
    header: bool | None = flag("whether the first row names the columns (default: detected)", None)
    text_column: str | None = flag("name or number of the text column (default: detected)", None)
    text_b_column: str | None = flag("column of the second text of a pair", None)
    context: bool = flag("for ECISA XML: the surrounding sentences are the second text", False)
