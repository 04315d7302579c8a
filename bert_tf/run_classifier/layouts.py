"""A `--data_dir` without dataset.json as a data set: Google's records, or a task's TSV files."""

import contextlib
import dataclasses
import os
import re
import tempfile
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bert_tf.artifacts import storage, writing
from bert_tf.artifacts.target import SingleLabel
from bert_tf.artifacts.task import Task
from bert_tf.data.dataset import Dataset
from bert_tf.data.examples import Examples
from bert_tf.data.labels import checked_labels
from bert_tf.data.records import read_records, record_length, shards
from bert_tf.data.rows import LabelledFile, read_labelled
from bert_tf.data.texts import open_columns, segments, warn_of_repairs
from bert_tf.data.tokenizing import tokenize
from bert_tf.errors import UsageError
from bert_tf.options.base import ReaderOptions
from bert_tf.options.prepare import CorpusOptions
from bert_tf.options.train import TrainOptions
from bert_tf.progress import Progress
from bert_tf.text.settings import TextSettings
from bert_tf.text.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class TaskFile:
    name: str
    texts: tuple[int, ...]  # Column numbers, from 0.
    label: int | None
    header: bool = True
    language: int | None = None  # XNLI keeps 15 languages in one file, and Google takes "zh".


_INFERENCE = ("contradiction", "entailment", "neutral")
TASK_LABELS = {"cola": ("0", "1"), "mrpc": ("0", "1"), "mnli": _INFERENCE, "xnli": _INFERENCE}
TASK_FILES = {
    "cola": {
        "train": TaskFile("train.tsv", (3,), 1, header=False),
        "dev": TaskFile("dev.tsv", (3,), 1, header=False),
        "test": TaskFile("test.tsv", (1,), None),
    },
    "mrpc": {
        "train": TaskFile("train.tsv", (3, 4), 0),
        "dev": TaskFile("dev.tsv", (3, 4), 0),
        "test": TaskFile("test.tsv", (3, 4), None),
    },
    "mnli": {
        "train": TaskFile("train.tsv", (8, 9), -1),
        "dev": TaskFile("dev_matched.tsv", (8, 9), -1),
        "test": TaskFile("test_matched.tsv", (8, 9), None),
    },
    "xnli": {
        "train": TaskFile("multinli/multinli.train.zh.tsv", (0, 1), 2),
        "dev": TaskFile("xnli.dev.tsv", (6, 7), 1, language=0),
        "test": TaskFile("xnli.test.tsv", (6, 7), None, language=0),
    },
}
_RECORDS = {"train": "train.tf_record", "dev": "eval.tf_record", "test": "predict.tf_record"}


@dataclasses.dataclass(frozen=True)
class Expected:
    """What is known before the data is read: from the flags, or from a trained model."""

    text: TextSettings
    labels: tuple[str, ...] | None
    classes: int = 0  # Of the checkpoint's head, where that is used as it is.
    model: Task | None = None


def expected_by_flags(options: TrainOptions, vocabulary: Vocabulary) -> Expected:
    name = (options.task_name or "").lower()
    pair = name in TASK_FILES and len(TASK_FILES[name]["train"].texts) == 2
    lower_case = vocabulary.lower_case(options.do_lower_case)
    text = TextSettings(vocabulary, lower_case, options.max_seq_length or 128, pair)
    return Expected(
        text, checked_labels(options.labels) if options.labels else TASK_LABELS.get(name)
    )


def open_layout(
    folder: str, expected: Expected, splits: list[str], options: TrainOptions, progress: Progress
) -> Dataset:
    name = (options.task_name or "").lower()
    files = {split: f"{split}.tsv" for split in splits}
    if name in TASK_FILES:
        files = {split: TASK_FILES[name][split].name for split in splits}
    absent = [file for file in files.values() if not storage.exists(storage.join(folder, file))]
    if absent and any(shards(folder, file) for file in _RECORDS.values()):
        return _from_records(folder, expected, splits)
    if absent:
        raise UsageError(
            f"--data_dir {folder} has neither records nor {absent[0]}. "
            "Make records with: bert-tf prepare FILE --output_dir DIR"
        )
    if name in TASK_FILES:
        labels = expected.labels or TASK_LABELS[name]
        rows = {split: read_task_file(folder, TASK_FILES[name][split], labels) for split in splits}
        task = Task(SingleLabel(labels), expected.text)
    else:
        task, rows = _read_own_task(folder, expected, splits, progress)
    if task.text.pair != ("text_b" in rows[splits[0]]):
        raise UsageError(f"The model and {folder} disagree on whether a row has one text or two.")

    examples = {}
    for split in splits:
        tokenized = tokenize(segments(rows[split]), task.text, progress)
        examples[split] = tokenized.examples.with_labels(task.target.encode(rows[split]))
        rows[split] = rows[split].assign(text_hash=tokenized.text_hashes)
    return dataclasses.replace(_in_memory(folder, task, examples), rows=rows)


def _in_memory(folder: str, task: Task, examples: dict[str, Examples]) -> Dataset:
    counts = {split: len(part) for split, part in examples.items()}
    hashes = {split: part.sha256 for split, part in examples.items()}
    return Dataset(folder, task, counts, hashes, examples=examples)


def read_task_file(folder: str, file: TaskFile, labels: tuple[str, ...]) -> pd.DataFrame:
    """As Google reads it: split at tabs, with no quoting. A file without labels gets the first."""
    path = storage.join(folder, file.name)
    try:
        lines = re.split("\r\n|\r|\n", storage.read_bytes(path).decode("utf-8-sig"))
    except UnicodeDecodeError as error:
        raise UsageError(f"{path} is not UTF-8. Save it as UTF-8. {error}") from error
    rows = []
    for number, line in enumerate(lines, 1):
        cells = line.split("\t")
        if not line.strip() or (file.header and number == 1):
            continue
        if len(cells) <= max(*file.texts, file.label or 0):
            raise UsageError(f"Line {number} of {path} has too few columns. Check --task_name.")
        if any(cells[lines[0].count("\t") + 1 :]):
            raise UsageError(f"Line {number} of {path} has more columns than line 1: a stray tab?")
        if file.language is not None and cells[file.language] != "zh":
            continue
        label = labels[0] if file.label is None else cells[file.label].strip()
        label = "contradiction" if label == "contradictory" else label  # XNLI's training file.
        if label not in labels:
            raise UsageError(
                f"Line {number} of {path} has the label {label[:30]!r}, and the task's are "
                f"{', '.join(labels)}. Check --task_name, or name the labels with --labels."
            )
        rows.append((label, *(cells[column] for column in file.texts)))
    if not rows:
        raise UsageError(f"{path} has no examples.")
    return pd.DataFrame(rows, columns=["label", "text", "text_b"][: 1 + len(file.texts)])


def _read_own_task(
    folder: str, expected: Expected, splits: list[str], progress: Progress
) -> tuple[Task, dict[str, pd.DataFrame]]:
    labels, rows = expected.labels, {}
    columns, label_map = (
        (expected.model.columns, expected.model.target.label_map) if expected.model else (None, {})
    )
    # The labels and their order come from train.tsv, even where only dev.tsv is scored.
    if "train" in splits or (labels is None and storage.exists(storage.join(folder, "train.tsv"))):
        with _local(folder, "train") as path:
            flags = CorpusOptions(
                file=path,
                labels=labels,
                problem_type="single_label",
                dev_fraction=0,
                test_fraction=0,
            )
            labelled = read_labelled(flags, progress)
        labels, columns = labelled.target.labels, labelled.files["train"].columns
        rows["train"] = _kept(labelled.files["train"], progress)
    labels = labels or _numbered(expected.classes)
    for split in (split for split in splits if split != "train"):
        with _local(folder, split) as path:
            pair = columns.text_b is not None if columns else expected.text.pair or None
            pair = expected.text.pair if expected.model else pair
            choices: dict[str, Any] = {"prefer": columns, "pair": pair}
            if split == "dev":
                file = LabelledFile.read(path, ReaderOptions(), progress, **choices)
                file.adopt(SingleLabel(labels, label_map))
                columns, rows[split] = file.columns, _kept(file, progress)
            else:  # Every row stays, since test_results.tsv is matched to them by position.
                table, columns = open_columns(
                    path, ReaderOptions(), progress, need_label=False, **choices
                )
                cells = table.read().cells
                warn_of_repairs(table.name, table.repairs, progress)
                names = {"text": columns.text, "text_b": columns.text_b}
                texts = {role: cells[name] for role, name in names.items() if name}
                rows[split] = pd.DataFrame(texts).assign(label=labels[0])
    text = dataclasses.replace(expected.text, pair="text_b" in rows[splits[0]])
    return Task(SingleLabel(labels), text), rows


def _kept(file: LabelledFile, progress: Progress) -> pd.DataFrame:
    file.report(progress)
    return file.kept()


@contextlib.contextmanager
def _local(folder: str, split: str) -> Iterator[str]:
    """The table reader opens local files only."""
    path = storage.join(folder, f"{split}.tsv")
    if storage.is_local(path):
        yield path
        return
    with tempfile.TemporaryDirectory() as local:
        copy = os.path.join(local, f"{split}.tsv")
        writing.write_bytes(copy, storage.read_bytes(path))
        yield copy


def _from_records(folder: str, expected: Expected, splits: list[str]) -> Dataset:
    paths = {split: shards(folder, name) for split, name in _RECORDS.items()}
    paths["test"] = paths["test"] or shards(folder, "test.tf_record")
    if absent := [split for split in splits if not paths[split]]:
        raise UsageError(f"{folder} has no {_RECORDS[absent[0]]}.")
    examples = {split: read_records(paths[split]) for split in splits}
    length = max(record_length(paths[split]) for split in splits)
    classes = 1 + max(int(part.labels.max()) for part in examples.values())
    labels = expected.labels or _numbered(max(classes, expected.classes))
    for split, part in examples.items():
        if part.labels.max() >= len(labels) or part.labels.min() < 0:
            raise UsageError(
                f"{paths[split][0]} has label ids up to {part.labels.max()}, but there are "
                f"{len(labels)} labels. Name them all with --labels."
            )
        _check_vocabulary(paths[split][0], part, expected.text.vocabulary)
    pair = any(part.segment_ids.any() for part in examples.values())
    text = dataclasses.replace(expected.text, max_seq_length=length, pair=bool(pair))
    return _in_memory(folder, Task(SingleLabel(labels), text), examples)


def _check_vocabulary(path: str, examples: Examples, vocabulary: Vocabulary) -> None:
    """Records do not name their vocabulary, but they can show that it was another."""
    ids = examples.input_ids
    if not (
        ids.max() < len(vocabulary.tokens)
        and np.all(ids[examples.starts] == vocabulary.start_id)
        and np.all(ids[examples.starts + examples.lengths - 1] == vocabulary.separator_id)
    ):
        raise UsageError(
            f"{path} was made with another vocabulary: its ids do not fit this one of "
            f"{len(vocabulary.tokens):,} tokens. Check --init_checkpoint and --vocab_file."
        )


def _numbered(classes: int) -> tuple[str, ...]:
    if classes < 2:
        raise UsageError("The data shows only one class. Name all the labels with --labels.")
    return tuple(map(str, range(classes)))
