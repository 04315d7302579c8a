"""Labelled rows from users' files, each either kept or set aside with a reason."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from bert_tf.data import labels as label_names
from bert_tf.errors import UsageError
from bert_tf.options.base import Source
from bert_tf.options.data import CorpusOptions, ReaderOptions
from bert_tf.progress import Progress
from bert_tf.tables.columns import Columns, choose_columns
from bert_tf.tables.public import PUBLIC_DATA_SETS, fetch_public
from bert_tf.tables.reading import open_table
from bert_tf.tables.table import Rows, Table

MAX_TEXT_CHARACTERS = 100_000
_BLANK = "".join(filter(str.isspace, map(chr, range(0x3001)))) + "\u200b\ufeff"
_SURELY_COMMON = 1000  # Rows of a label, past which its texts need not be compared.


def open_columns(
    source: Source, options: ReaderOptions, progress: Progress, **choices: object
) -> tuple[Table, Columns]:
    """The one way that every command opens a file. `choices` go to `choose_columns`."""
    table = open_table(source, options.encoding, options.context)
    flags = {"text_column": options.text_column, "text_b_column": options.text_b_column}
    columns = choose_columns(table, **flags, **choices)  # type: ignore[arg-type]
    chosen = [f"{role} = {name}" for role, name in dataclasses.asdict(columns).items() if name]
    progress.note(f"Reading {table.name} ({table.description}): {', '.join(chosen)}")
    return table, columns


def text_problems(rows: Rows, columns: Columns) -> pd.Series:
    """Why each row cannot be classified; "" where it can."""
    reasons = pd.Series("", rows.cells.index, dtype="str")
    reasons[rows.cells[columns.text].str.strip(_BLANK) == ""] = "empty text"
    for column in filter(None, (columns.text, columns.text_b)):
        too_long = rows.cells[column].str.len() > MAX_TEXT_CHARACTERS
        reasons[too_long] = f"text over {MAX_TEXT_CHARACTERS:,} characters"
    if rows.problems:
        reasons.iloc[list(rows.problems)] = list(rows.problems.values())
    return reasons


@dataclasses.dataclass
class LabelledFile:
    name: str
    columns: Columns
    cells: pd.DataFrame
    lines: np.ndarray
    labels: pd.Series  # Renamed and spelled one way.
    reasons: pd.Series  # Why a row is set aside; "" for a kept one.

    @classmethod
    def read(cls, table: Table, columns: Columns) -> Self:
        rows = table.read()
        labels = rows.cells[columns.label]
        return cls(
            table.name, columns, rows.cells, rows.lines, labels, text_problems(rows, columns)
        )

    def rename_labels(self, label_map: Mapping[str, str], known: Sequence[str] = ()) -> None:
        raw = self.cells[self.columns.label]
        self.labels = label_names.rename(raw, label_map, known)
        dropped = [name for name in raw.unique() if label_map.get(label_names.key(name)) == ""]
        self.set_aside(raw.isin(dropped), "label dropped by --label_map")
        missing = [x for x in self.labels.unique() if label_names.is_missing(x) and x not in known]
        self.set_aside(self.labels.isin(missing), "no label")

    def set_aside(self, where: pd.Series, reason: str) -> None:
        self.reasons[where & (self.reasons == "")] = reason

    def keep_only(self, labels: Sequence[str], reason: str) -> None:
        self.set_aside(~self.labels.isin(labels), reason)

    def adopt_labels(self, labels: Sequence[str], label_map: Mapping[str, str]) -> None:
        """For a file whose labels another file has fixed."""
        self.rename_labels(label_map, labels)
        self.keep_only(labels, f"label not one of {', '.join(labels[:10])}")
        self.check_mostly_kept()

    def warn_of_rejected(self, progress: Progress) -> None:
        for reason, lines in list(self.rejected().groupby("reason")["line"])[:10]:
            progress.warn(
                f"{len(lines):,} rows of {self.name} are left out ({reason}). "
                f"The first is line {lines.min()}."
            )

    def check_mostly_kept(self) -> None:
        aside = self.reasons != ""
        # A user who asks to drop rows may drop most of them.
        faulty = aside & (self.reasons != "label dropped by --label_map")
        if aside.all() or faulty.sum() > (~aside).sum():
            counts = self.reasons[aside].value_counts().head(3)
            causes = "; ".join(f"{reason} ({count:,})" for reason, count in counts.items())
            first = int(np.argmax(self.reasons == counts.index[0]))
            raise UsageError(
                f"{aside.sum():,} of the {len(aside):,} rows of {self.name} cannot be used: "
                f"{causes}. The first is line {self.lines[first]}, with the label "
                f"{self.labels[first][:30]!r}. Check --text_column (now {self.columns.text}), "
                f"--label_column (now {self.columns.label}) and --label_map."
            )

    def kept(self) -> pd.DataFrame:
        """`line`, `text`, `label`, any `text_b` and `group`, then the file's own columns."""
        roles = dataclasses.asdict(self.columns)
        named = {role: self.cells[name] for role, name in roles.items() if name}
        frame = pd.DataFrame({"line": self.lines, **named, "label": self.labels})
        others = self.cells.drop(columns=[roles["text"], roles["text_b"]], errors="ignore")
        frame = pd.concat([frame, others.add_prefix("source.")], axis=1)
        return frame[self.reasons == ""].reset_index(drop=True)

    def rejected(self) -> pd.DataFrame:
        aside = (self.reasons != "").to_numpy()
        rows = [",".join(cells) for cells in self.cells[aside].itertuples(index=False, name=None)]
        reasons = self.reasons[aside].to_numpy()
        return pd.DataFrame(
            {"line": self.lines[aside], "reason": reasons, "row": rows, "file": self.name}
        )


@dataclasses.dataclass(frozen=True)
class LabelledRows:
    files: dict[str, LabelledFile]  # By split: train, and any that the user gave.
    labels: tuple[str, ...]
    label_map: dict[str, str]
    fractions: dict[str, float]  # The splits still to be cut from train.


def read_labelled(options: CorpusOptions, progress: Progress) -> LabelledRows:
    sources = _sources(options, progress)
    fractions = {split: share for split, share in options.fractions.items() if split not in sources}
    files: dict[str, LabelledFile] = {}
    for split, source in sources.items():
        first = files["train"].columns if files else None
        table, columns = open_columns(
            source,
            options,
            progress,
            label_column=options.label_column,
            group_column=None if first else options.group_column,
            pair=first.text_b is not None if first else None,
            prefer=first,
        )
        files[split] = LabelledFile.read(table, columns)

    train = files["train"]
    label_map = label_names.read_label_map(options.label_map, train.labels.unique())
    if options.labels:
        labels = label_names.checked_labels(options.labels)
        train.rename_labels(label_map, labels)
        train.keep_only(labels, "label not in --labels")
        _check_each_has_rows(train, labels)
    else:
        train.rename_labels(label_map)
        labels = _common_labels(train, len(files) + len(fractions))
        if set(labels) <= set(label_map.values()):  # The map's order is the user's.
            labels = tuple(name for name in dict.fromkeys(label_map.values()) if name in labels)
    train.check_mostly_kept()
    if len(labels) < 2:
        raise UsageError(
            f"{train.name} has only one class, {labels[0]!r}, in its column "
            f"{train.columns.label}, not counting labels too rare to split. A classifier needs "
            "two. Check --label_column, or name rare labels with --labels."
        )
    for file in list(files.values())[1:]:
        file.adopt_labels(labels, label_map)
    return LabelledRows(files, labels, label_map, fractions)


def _sources(options: CorpusOptions, progress: Progress) -> dict[str, Source]:
    sources = {"train": options.file}
    name = options.file
    if isinstance(name, str) and name in PUBLIC_DATA_SETS and not os.path.isfile(name):
        progress.note(f"{name}: {PUBLIC_DATA_SETS[name].credit} {PUBLIC_DATA_SETS[name].terms}")
        wanted = {"train", *options.fractions}
        sources = {split: path for split, path in fetch_public(name).items() if split in wanted}
    given = {"dev": options.dev_file, "test": options.test_file}
    return sources | {split: source for split, source in given.items() if source is not None}


def _common_labels(file: LabelledFile, splits: int) -> tuple[str, ...]:
    """Those with a different text for each split. Rarer ones are mostly slips of the pen."""
    kept = file.labels[file.reasons == ""]
    counts = kept.value_counts()
    few = kept[kept.isin(counts.index[counts < _SURELY_COMMON])]
    texts = file.cells.loc[few.index, list(filter(None, (file.columns.text, file.columns.text_b)))]
    distinct = (
        pd.concat([few, texts], axis=1, ignore_index=True).drop_duplicates()[0].value_counts()
    )
    labels = label_names.in_order(counts.index.difference(distinct.index[distinct < splits]))
    file.keep_only(labels, f"label too rare for {splits} splits; --labels keeps it")
    return labels


def _check_each_has_rows(file: LabelledFile, labels: Sequence[str]) -> None:
    present = set(file.labels[file.reasons == ""].unique())
    if absent := [label for label in labels if label not in present]:
        found = ", ".join(file.labels.value_counts().index[:10])
        raise UsageError(
            f"--labels names {', '.join(absent)}, which no usable row of {file.name} has. Its "
            f"labels include {found}. To rename labels, use --label_map."
        )
