"""Label names as people type them, and their one stored order."""

import json
import os
import re
import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from bert_tf.errors import UsageError

# How exports write an empty cell. "None" and "NA" are left out: they can be classes.
_MISSING = ("", "nan", "null", "n/a", "#n/a", "\\n", "<na>")
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def tidy(label: object) -> str:
    """Without stray spaces, and with 1.0 and +1 written as 1."""
    name = " ".join(str(label).replace("\u200b", "").replace("\ufeff", "").split())
    plain = unicodedata.normalize("NFKC", name).replace("−", "-")
    whole = re.fullmatch(r"(?:\+|(-))?([0-9]+)(?:[.,]0+)?", plain)
    return (whole[1] or "") + whole[2] if whole and not plain.endswith(",000") else name


def key(label: object) -> str:
    """Equal for two spellings of one label."""
    return unicodedata.normalize("NFKC", tidy(label)).casefold()


def is_missing(label: str) -> bool:
    return key(label) in _MISSING


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    labels = list(labels)
    if all(_NUMBER.fullmatch(label) for label in labels):
        return tuple(sorted(labels, key=float))
    return tuple(sorted(labels, key=key))


def checked_labels(labels: Sequence[str]) -> tuple[str, ...]:
    """The value of --labels."""
    keys = set(map(key, labels))
    if len(keys) < max(len(labels), 2) or "" in keys:
        raise UsageError(f"--labels needs two or more different names, not {','.join(labels)}.")
    return tuple(map(tidy, labels))


def read_label_map(given: str | Mapping[Any, Any] | None, found: Iterable[str]) -> dict[str, str]:
    """The value of --label_map, as keys to new names. An empty new name drops the label."""
    keys = set(map(key, found))
    if given is None or isinstance(given, Mapping):
        pairs = list((given or {}).items())
    elif os.path.isfile(given):
        pairs = _pairs_in_file(given, keys)
    elif "=" in given:
        pairs = [_pair(item) for item in re.split("[,，]", given) if item.strip()]
    else:
        raise UsageError(f"--label_map {given} is neither a file nor pairs such as 1=bad,5=good.")
    mapping: dict[str, str] = {}
    for old, new in pairs:
        new = "" if new is None else tidy(new)
        if mapping.setdefault(key(old), new) != new:
            raise UsageError(f"--label_map gives {old} two different names.")
    if mapping and not keys & {*mapping, *map(key, mapping.values())}:
        seen = ", ".join(sorted(keys)[:10])
        raise UsageError(f"--label_map names none of the file's labels, which include {seen}.")
    return mapping


def _pair(item: str) -> tuple[str, str]:
    old, equals, new = item.partition("=")
    if not equals:
        raise UsageError(f"--label_map has {item!r} where a pair such as 1=bad belongs.")
    return old, new


def _pairs_in_file(path: str, keys: set[str]) -> list[tuple[Any, Any]]:
    try:
        content = Path(path).read_text("utf-8-sig").strip()
        if content.startswith("{"):
            return list(json.loads(content).items())
    except ValueError as error:
        raise UsageError(f"Cannot read --label_map {path}. Save it as UTF-8. {error}") from error
    lines = [line for line in content.split("\n") if line.strip()]
    if not lines:
        raise UsageError(f"--label_map {path} is empty.")
    if all("=" in line for line in lines):
        return [_pair(line) for line in lines]
    if "0" not in keys and str(len(lines)) in keys:
        raise UsageError(
            f"The lines of {path} name the labels 0 to {len(lines) - 1}, but the data's labels "
            f"reach {len(lines)} and lack 0. Write its lines as pairs, such as 1={lines[0]}."
        )
    return list(enumerate(lines))


def rename(column: pd.Series, label_map: Mapping[str, str], known: Sequence[str] = ()) -> pd.Series:
    """Map a column, and give each label one spelling: the `known` one, or else the commonest."""
    counts = column.value_counts(sort=False)
    mapped = {raw: label_map.get(key(raw), tidy(raw)) for raw in counts.index}
    spellings = {key(label): label for label in known}
    totals = counts.groupby(counts.index.map(mapped)).sum()
    for name in totals.sort_values(ascending=False, kind="stable").index:
        spellings.setdefault(key(name), name)
    return column.map({raw: spellings[key(name)] for raw, name in mapped.items()}).astype("str")
