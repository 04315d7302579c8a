"""The texts of a user's table."""

import dataclasses
import re
from collections.abc import Mapping, Sequence
from typing import Any

import pandas as pd

from bert_tf.artifacts.task import Columns, Task
from bert_tf.errors import UsageError
from bert_tf.options.base import MAX_TEXT_CHARACTERS, ReaderOptions, Source
from bert_tf.progress import Progress
from bert_tf.tables.columns import choose_columns
from bert_tf.tables.reading import open_table
from bert_tf.tables.table import Rows, Table

NO_TEXT_LEFT = "no text left after cleaning"

_BLANK = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff"


def open_columns(
    source: Source,
    options: ReaderOptions,
    progress: Progress,
    label_column: str | None = None,
    prefer: Columns | None = None,
    **choices: Any,
) -> tuple[Table, Columns]:
    """The one way that every command opens a file. `choices` go to `choose_columns`."""
    table = open_table(source, options)
    labels: Sequence[str | None] = [None]
    if label_column is not None:
        is_one_name = label_column in table.column_names
        labels = [label_column] if is_one_name else re.split("[,，]", label_column)
    elif prefer and prefer.more_labels and set(prefer.labels) <= set(table.column_names):
        labels = prefer.labels
    choices |= {"text_column": options.text_column, "text_b_column": options.text_b_column}
    # Each label column is chosen as if it were the only one.
    first, *others = (
        choose_columns(table, label_column=name, prefer=prefer, **choices) for name in labels
    )
    columns = dataclasses.replace(first, more_labels=tuple(x.label for x in others if x.label))
    if len({*columns.labels, *columns.texts}) < len(columns.labels) + len(columns.texts):
        raise UsageError("--label_column names a column twice, or one that holds the texts.")
    roles = vars(first) | {"label": ",".join(columns.labels)}
    chosen = [f"{role} = {name}" for role, name in roles.items() if name]
    progress.note(f"Reading {table.name} ({table.description}): {', '.join(chosen)}")
    return table, columns


def open_texts(
    source: Source, task: Task, options: ReaderOptions, progress: Progress
) -> tuple[Table, Columns]:
    if options.text_b_column and not task.text.pair:
        raise UsageError("This model was trained on single texts. Leave out --text_b_column.")
    return open_columns(
        source, options, progress, need_label=False, pair=task.text.pair, prefer=task.columns
    )


def text_problems(rows: Rows, columns: Columns) -> pd.Series:
    """Why each row cannot be classified; "" where it can."""
    reasons = pd.Series("", rows.cells.index, dtype="str")
    reasons[rows.cells[columns.text].str.strip(_BLANK) == ""] = "empty text"
    for column in columns.texts:
        too_long = rows.cells[column].str.len() > MAX_TEXT_CHARACTERS
        reasons[too_long] = f"text over {MAX_TEXT_CHARACTERS:,} characters"
    if rows.problems:
        reasons.iloc[list(rows.problems)] = list(rows.problems.values())
    return reasons


def warn_of_repairs(name: str, repairs: Mapping[str, int], progress: Progress) -> None:
    for repair, count in repairs.items():
        progress.warn(f"Repaired in {name}: {count:,} × {repair}.")


def segments(rows: pd.DataFrame) -> list[pd.Series]:
    """The column `text` and, of pairs, `text_b`."""
    return [rows[name] for name in ("text", "text_b") if name in rows]
