"""Choose the columns that hold the texts, the label and the group."""

from dataclasses import asdict, dataclass
from functools import cache

from bert_tf.errors import UsageError
from bert_tf.tables import names
from bert_tf.tables.contents import (
    MAX_NAME_BYTES,
    Profile,
    likely_labels,
    likely_texts,
    profile,
    profile_columns,
)
from bert_tf.tables.table import Table
from bert_tf.tables.values import shortened

_MEANINGS = {"text": "the text", "text_b": "the second text", "label": "the label"}


@dataclass(frozen=True)
class Columns:
    text: str
    text_b: str | None = None
    label: str | None = None
    group: str | None = None


def choose_columns(
    table: Table,
    *,
    text_column: str | int | None = None,
    text_b_column: str | int | None = None,
    label_column: str | int | None = None,
    group_column: str | int | None = None,
    need_label: bool = True,
    pair: bool | None = None,
    prefer: Columns | None = None,
) -> Columns:
    """Choose by the flags, then by `prefer`, then by usual names, then by contents.

    A name found in the first row of a headerless table makes that row the header, so read
    `table.column_names` and the rows after this call.
    """
    flags = {
        "text": text_column,
        "text_b": text_b_column,
        "label": label_column,
        "group": group_column,
    }
    given = {role: str(name).strip() for role, name in flags.items() if name is not None}
    earlier = asdict(prefer) if prefer else {}
    preferred = {role: n for role, n in earlier.items() if n and not names.is_generated(n)}
    table.adopt_header(n for n in [*given.values(), *preferred.values()] if not n.isdecimal())

    unwanted = {"label": not need_label, "text_b": pair is False}
    chosen: dict[str, str] = {}
    for role, name in given.items():
        column = _named(table, role, name)
        if twin := next((r for r in chosen if chosen[r] == column and role != "group"), None):
            raise UsageError(f"--{twin}_column and --{role}_column both name {column!r}.")
        chosen[role] = column
    for role, name in [*preferred.items(), *table.roles.items()]:
        if name in table.column_names and name not in chosen.values():
            chosen.setdefault(role, name)

    _choose_by_name(table, chosen, need_label)
    _choose_by_contents(table, chosen, need_label, bool(pair))
    return Columns(**{role: name for role, name in chosen.items() if not unwanted.get(role)})


def _named(table: Table, role: str, name: str) -> str:
    if name in table.column_names:
        return name
    if name.isdecimal() and 1 <= int(name) <= len(table.column_names):
        return table.column_names[int(name) - 1]
    alike = [n for n in table.column_names if names.normalised(n) == names.normalised(name)]
    if len(alike) == 1:
        return alike[0]
    raise _refusal(table, f"has no column {name!r}", role)


def _choose_by_name(table: Table, chosen: dict[str, str], need_label: bool) -> None:
    def free() -> list[str]:
        return [name for name in table.column_names if name not in chosen.values()]

    head = next(table.chunks(), None)
    if head is None:
        raise UsageError(f"{table.name} is empty: it has no rows of data.")

    def holds_prose(name: str) -> bool:
        # In a scraped table, 评论 is as often the number of comments.
        found = profile(name, head.cells[name].iloc[:500])
        return found.count > 0 and not found.numbers

    by_key = {names.normalised(name): name for name in reversed(table.column_names)}
    for first, second in names.PAIRS:
        a, b = by_key.get(first), by_key.get(second)
        if a and b and (chosen.get("text") == a or ("text" not in chosen and a in free())):
            chosen["text"] = a
            if b in free() and holds_prose(b):
                chosen.setdefault("text_b", b)
    if "text" not in chosen:
        usual = [name for name in free() if names.best_named([name], names.TEXT)]
        found = names.best_named([name for name in usual if holds_prose(name)], names.TEXT)
        if found := found or names.best_named(usual, names.TEXT[:1]):
            chosen["text"] = _only(table, "text", found)
    found = names.best_named(free(), names.LABEL)
    # Even where no label is needed, knowing it keeps it from being taken for the text.
    if "label" not in chosen and found and (need_label or len(found) == 1):
        chosen["label"] = _only(table, "label", found)


def _choose_by_contents(table: Table, chosen: dict[str, str], need_label: bool, pair: bool) -> None:
    profiles = cache(lambda: profile_columns(table))

    def free() -> list[Profile]:
        return [found for found in profiles() if found.name not in chosen.values()]

    if "text" not in chosen and len(table.column_names) == 1 and not chosen:
        chosen["text"] = table.column_names[0]
    if "text" not in chosen and "text_b" not in chosen and pair:
        texts = likely_texts(free(), wanted=2)
        if len(texts) == 2:
            chosen["text"] = texts[0]
    if "text" not in chosen:
        chosen["text"] = _only(table, "text", likely_texts(free()))
    if pair and "text_b" not in chosen:
        others = [found for found in free() if not found.repeats or found.length > MAX_NAME_BYTES]
        chosen["text_b"] = _only(table, "text_b", likely_texts(others))
    if need_label and "label" not in chosen:
        chosen["label"] = _only(table, "label", [] if table.roles else likely_labels(free()))


def _only(table: Table, role: str, candidates: list[str]) -> str:
    if len(candidates) == 1:
        return candidates[0]
    if candidates:
        listed = ", ".join(map(repr, candidates))
        raise _refusal(
            table, f"has several columns that could be {_MEANINGS[role]}: {listed}", role
        )
    if role == "text_b" and table.roles:
        raise UsageError(f"A second text is needed. Add --context to take it from {table.name}.")
    raise _refusal(table, f"has no column that looks like {_MEANINGS[role]}", role)


def _refusal(table: Table, complaint: str, role: str) -> UsageError:
    head = next(table.chunks(), None)
    listing = ""
    for number, name in enumerate(table.column_names[:50], 1):
        example = next(filter(None, head.cells[name]), "") if head else ""
        listing += f"\n  {number}. {name}: {shortened(example)}"
    return UsageError(
        f"{table.name} ({table.description}) {complaint}. "
        f"Choose one with --{role}_column, by name or number:{listing}"
    )
