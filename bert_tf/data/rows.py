"""Labelled rows from users' files, each either kept or set aside with a reason."""

import dataclasses
import os
from collections.abc import Mapping, Sequence
from typing import Self

import numpy as np
import pandas as pd

from bert_tf.artifacts.target import SingleLabel, Target
from bert_tf.artifacts.task import Columns
from bert_tf.data import labels as label_names
from bert_tf.data.labels import Merges
from bert_tf.data.texts import NO_TEXT_LEFT, open_columns, text_problems, warn_of_repairs
from bert_tf.errors import UsageError
from bert_tf.options.base import Source
from bert_tf.options.prepare import CorpusOptions
from bert_tf.progress import Progress
from bert_tf.tables.public import PUBLIC_DATA_SETS, fetch_public
from bert_tf.tables.table import Rows, Table

_DROPPED = "label dropped by --label_map"
_SURELY_COMMON = 1000  # Rows of a label, past which its texts need not be compared.


@dataclasses.dataclass
class LabelledFile:
    name: str
    columns: Columns
    rows: Rows
    repairs: Mapping[str, int]
    text_problems: pd.Series  # The reasons that hold whatever the labels are.
    labels: pd.Series  # Renamed and spelled one way.
    reasons: pd.Series  # Why a row is set aside; "" for a kept one.
    merges: Merges = dataclasses.field(default_factory=dict)

    @classmethod
    def read(cls, table: Table, columns: Columns) -> Self:
        rows = table.read()
        problems, labels = text_problems(rows, columns), rows.cells[columns.label]
        return cls(table.name, columns, rows, table.repairs, problems, labels, problems.copy())

    @property
    def label_cells(self) -> pd.Series:
        return self.rows.cells[self.columns.label]

    @property
    def is_kept(self) -> np.ndarray:
        return (self.reasons == "").to_numpy()

    def usable_texts(self) -> list[pd.Series]:
        """Of every row, and empty where it is malformed or too long."""
        unusable = self.text_problems != ""
        texts = (self.rows.cells[name] for name in self.columns.texts)
        return [column.mask(unusable, "") if unusable.any() else column for column in texts]

    def set_aside_emptied(self, has_text: np.ndarray) -> bool:
        """Whether any kept row is lost by it."""
        emptied = ~has_text & self.is_kept
        self.text_problems[emptied] = self.reasons[emptied] = NO_TEXT_LEFT
        return bool(emptied.any())

    def rename_labels(self, label_map: Mapping[str, str], known: Sequence[str] = ()) -> None:
        cells, self.reasons = self.label_cells, self.text_problems.copy()
        counts = cells.value_counts(sort=False).to_dict()
        names, self.merges = label_names.respell(counts, label_map, known)
        self.labels = cells.map(names).astype("str")
        dropped = [cell for cell in counts if label_names.mapped(cell, label_map) == ""]
        self.set_aside(cells.isin(dropped), _DROPPED)
        missing = [x for x in set(names.values()) if label_names.is_missing(x) and x not in known]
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

    def report(self, progress: Progress) -> None:
        """All that was not read as it stands, for commands that print no audit."""
        warn_of_repairs(self.name, self.repairs, progress)
        for line in label_names.merge_lines(self.merges):
            progress.warn(line)
        for reason, lines in list(self.rejected().groupby("reason")["line"])[:10]:
            progress.warn(
                f"{len(lines):,} rows of {self.name} are left out ({reason}). "
                f"The first is line {lines.min()}."
            )

    def check_mostly_kept(self) -> None:
        aside = self.reasons != ""
        # A user who asks to drop rows may drop most of them.
        faulty = aside & (self.reasons != _DROPPED)
        if aside.all() or faulty.sum() > (~aside).sum():
            counts = self.reasons[aside].value_counts().head(3)
            causes = "; ".join(f"{reason} ({count:,})" for reason, count in counts.items())
            first = int(np.argmax(self.reasons == counts.index[0]))
            raise UsageError(
                f"{aside.sum():,} of the {len(aside):,} rows of {self.name} cannot be used: "
                f"{causes}. The first is line {self.rows.lines[first]}, with the label "
                f"{self.labels[first][:30]!r}. Check --text_column (now {self.columns.text}), "
                f"--label_column (now {self.columns.label}) and --label_map."
            )

    def kept(self) -> pd.DataFrame:
        """`line`, `text`, `label`, any `text_b`, `group` and `file`, then its own columns."""
        roles = dataclasses.asdict(self.columns)
        named = {role: self.rows.cells[name] for role, name in roles.items() if name}
        frame = pd.DataFrame({"line": self.rows.lines, **named, "label": self.labels})
        others = self.rows.cells.drop(columns=[roles["text"], roles["text_b"]], errors="ignore")
        if len(pd.unique(self.rows.files)) > 1:
            frame["file"] = self.rows.files
        frame = pd.concat([frame, others.add_prefix("source.")], axis=1)
        return frame[self.reasons == ""].reset_index(drop=True)

    def rejected(self) -> pd.DataFrame:
        aside = (self.reasons != "").to_numpy()
        rows = [
            ",".join(cells) for cells in self.rows.cells[aside].itertuples(index=False, name=None)
        ]
        reasons = self.reasons[aside].to_numpy()
        lines, files = self.rows.lines[aside], np.asarray(self.rows.files[aside])
        return pd.DataFrame({"line": lines, "reason": reasons, "row": rows, "file": files})


@dataclasses.dataclass(frozen=True)
class LabelledRows:
    files: dict[str, LabelledFile]  # By split: train, and any that the user gave.
    target: Target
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
    return choose_labels(files, fractions, options)


def choose_labels(
    files: dict[str, LabelledFile], fractions: dict[str, float], options: CorpusOptions
) -> LabelledRows:
    """From the training rows that have a text. It is done again if more turn out to lack one."""
    train = files["train"]
    label_map = label_names.read_label_map(options.label_map, train.label_cells.unique())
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
    return LabelledRows(files, SingleLabel(labels, label_map), fractions)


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
    texts = file.rows.cells.loc[few.index, file.columns.texts]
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
