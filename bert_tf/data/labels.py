"""Label names as people type them, and their one stored order."""

import collections
import json
import os
import re
import unicodedata
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from bert_tf.artifacts.tags import cell_items
from bert_tf.errors import UsageError

Merges = dict[str, dict[str, int]]  # By label: the rows with each spelling of it.

# How exports write an empty cell. "None" and "NA" are left out: they can be classes.
_MISSING = ("", "nan", "null", "n/a", "#n/a", "\\n", "<na>")
_NARROW = {point + 0xFEE0: point for point in range(0x21, 0x7F)} | {ord("−"): ord("-")}
_NUMBER = re.compile(r"-?\d+(\.\d+)?")


def spelling(label: object) -> str:
    """As it was typed, less stray spaces and the brackets of a list of one."""
    name = " ".join(str(label).replace("\u200b", "").replace("\ufeff", "").split())
    items = cell_items(name)
    return name if items == [name] or len(items) > 1 else spelling("".join(items))


def tidy(label: object) -> str:
    """Its spelling, with 1.0 and +1 written as 1."""
    name = spelling(label)
    whole = re.fullmatch(r"(?:\+|(-))?([0-9]+)(?:\.0+)?", name.translate(_NARROW))
    return (whole[1] or "") + whole[2] if whole else name


def key(label: object) -> str:
    """Equal for two spellings of one value. Not by NFKC, to which 10² is 102."""
    return unicodedata.normalize("NFC", tidy(label).translate(_NARROW)).casefold()


def is_missing(label: str) -> bool:
    return key(label) in _MISSING


def in_order(labels: Iterable[str]) -> tuple[str, ...]:
    labels = list(labels)
    if all(_NUMBER.fullmatch(label) for label in labels):
        return tuple(sorted(labels, key=float))
    return tuple(sorted(labels, key=key))


def checked_labels(labels: Sequence[str]) -> tuple[str, ...]:
    """The value of --labels. Two spellings that it names stay two labels."""
    names = _kept_apart(labels, tidy)
    if len(set(names)) < max(len(labels), 2) or "" in names:
        raise UsageError(f"--labels needs two or more different names, not {','.join(labels)}.")
    return tuple(names)


def _kept_apart(labels: Sequence[object], usual: Callable[[object], str]) -> list[str]:
    """Each label's usual form, or its own spelling where another is only spelled differently."""
    alike = collections.Counter(map(key, set(map(spelling, labels))))
    return [spelling(label) if alike[key(label)] > 1 else usual(label) for label in labels]


def read_label_map(
    given: str | Mapping[Any, Any] | None, found: Iterable[str] = ()
) -> dict[str, str]:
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
    for old, (_, new) in zip(_kept_apart([old for old, _ in pairs], key), pairs, strict=True):
        new = "" if new is None else tidy(new)
        if mapping.setdefault(old, new) != new:
            raise UsageError(f"--label_map gives {old} two different names.")
    if mapping and keys and not keys & set(map(key, [*mapping, *mapping.values()])):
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


def mapped(label: str, label_map: Mapping[str, str]) -> str | None:
    """The map's name for a label, which is empty to drop it. None if the map has none."""
    return label_map.get(spelling(label), label_map.get(key(label)))


def respell(
    counts: Mapping[str, int], label_map: Mapping[str, str], known: Sequence[str] = ()
) -> tuple[dict[str, str], Merges]:
    """Each cell's label, after the map and in one spelling: the `known` one, or the commonest."""
    exact = {*known, *label_map.values()}  # What the user has named is never merged.
    names, totals = {}, collections.Counter[str]()
    for cell, count in counts.items():
        name = spelling(cell) if (new := mapped(cell, label_map)) is None else new
        names[cell] = name if name in exact else tidy(name)
        totals[names[cell]] += count
    usual: dict[str, list[str]] = {}
    for label in known:
        usual.setdefault(key(label), []).append(label)
    for name, _ in totals.most_common():
        usual.setdefault(key(name), [name])
    merges: dict[str, collections.Counter[str]] = collections.defaultdict(collections.Counter)
    for cell, name in names.items():
        is_own = name in (known or exact) or len(usual[key(name)]) > 1
        names[cell] = name if is_own else usual[key(name)][0]
        if mapped(cell, label_map) is None and not is_missing(name):
            items = cell_items(cell)
            merges[names[cell]][items[0] if len(items) == 1 else cell] += counts[cell]
    return names, {
        label: dict(spellings.most_common())
        for label, spellings in merges.items()
        if len(spellings) > 1 or (label in known and label not in spellings)
    }


def change_lines(merges: Merges, unused: Mapping[str, int]) -> list[str]:
    """Each label that was not taken as it was typed."""

    def listed(counts: Mapping[str, int]) -> str:
        return ", ".join(f"{name[:40]!r} ({rows:,})" for name, rows in list(counts.items())[:30])

    lines = [f"Read as the label {label!r}: {listed(found)}." for label, found in merges.items()]
    if unused:
        lines.append(f"Too rare or unknown, so their rows count without them: {listed(unused)}.")
    return lines
