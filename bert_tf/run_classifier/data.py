"""A `--data_dir` without dataset.json as a data set: Google's records, or a task's TSV files."""

import contextlib
import dataclasses
import functools
import os
import tempfile
from collections.abc import Iterator

import numpy as np
import pandas as pd

from bert_tf import storage
from bert_tf.data.dataset import Dataset
from bert_tf.data.examples import Examples
from bert_tf.data.labels import checked_labels
from bert_tf.data.records import read_records, record_length, shards
from bert_tf.data.rows import LabelledFile, open_columns, read_labelled
from bert_tf.data.task import Task
from bert_tf.data.tokenizing import tokenize_rows
from bert_tf.errors import UsageError
from bert_tf.options.data import CorpusOptions, ReaderOptions
from bert_tf.options.training import TrainOptions
from bert_tf.progress import Progress
from bert_tf.run_classifier.tasks import TASK_FILES, TASK_LABELS, read_task_file
from bert_tf.text.encoder import AnyVocabulary, TextSettings

_RECORDS = {"train": "train.tf_record", "dev": "eval.tf_record", "test": "predict.tf_record"}


@dataclasses.dataclass(frozen=True)
class Given:
    """What is known before the data is read: from the flags, or from a trained model."""

    text: TextSettings
    labels: tuple[str, ...] | None
    classes: int = 0  # Of the checkpoint's head, where that is used as it is.
    model: Task | None = None


def given_by_flags(options: TrainOptions, vocabulary: AnyVocabulary) -> Given:
    name = (options.task_name or "").lower()
    pair = name in TASK_FILES and len(TASK_FILES[name]["train"].texts) == 2
    lower_case = vocabulary.lower_case(options.do_lower_case)
    text = TextSettings(vocabulary, lower_case, options.max_seq_length or 128, pair)
    return Given(text, checked_labels(options.labels) if options.labels else TASK_LABELS.get(name))


def open_foreign(
    folder: str, given: Given, splits: list[str], options: TrainOptions, progress: Progress
) -> Dataset:
    name = (options.task_name or "").lower()
    files = {split: f"{split}.tsv" for split in splits}
    if name in TASK_FILES:
        files = {split: TASK_FILES[name][split].name for split in splits}
    absent = [file for file in files.values() if not storage.exists(storage.join(folder, file))]
    if absent and any(shards(folder, file) for file in _RECORDS.values()):
        return _from_records(folder, given, splits)
    if absent:
        raise UsageError(
            f"--data_dir {folder} has neither records nor {absent[0]}. "
            "Make records with: bert-tf prepare FILE --output_dir DIR"
        )
    if name in TASK_FILES:
        labels = given.labels or TASK_LABELS[name]
        rows = {split: read_task_file(folder, TASK_FILES[name][split], labels) for split in splits}
        task = Task(labels, given.text)
    else:
        task, rows = _read_own_task(folder, given, splits, progress)
    if task.text.pair != ("text_b" in rows[splits[0]]):
        raise UsageError(f"The model and {folder} disagree on whether a row has one text or two.")

    @functools.cache
    def read_examples(split: str) -> Examples:
        return tokenize_rows(rows[split], task.labels, task.text, progress).examples

    return Dataset(folder, task, tuple(splits), read_examples)


def _read_own_task(
    folder: str, given: Given, splits: list[str], progress: Progress
) -> tuple[Task, dict[str, pd.DataFrame]]:
    labels, rows = given.labels, {}
    columns, label_map = (given.model.columns, given.model.label_map) if given.model else (None, {})
    # The labels and their order come from train.tsv, even where only dev.tsv is scored.
    if "train" in splits or (labels is None and storage.exists(storage.join(folder, "train.tsv"))):
        with _local(folder, "train") as path:
            flags = CorpusOptions(file=path, labels=labels, dev_fraction=0, test_fraction=0)
            labelled = read_labelled(flags, progress)
        labels, columns = labelled.labels, labelled.files["train"].columns
        rows["train"] = _kept(labelled.files["train"], progress)
    labels = labels or _numbered(given.classes)
    for split in (split for split in splits if split != "train"):
        with _local(folder, split) as path:
            pair = columns.text_b is not None if columns else given.text.pair or None
            pair = given.text.pair if given.model else pair
            table, columns = open_columns(
                path,
                ReaderOptions(),
                progress,
                need_label=split == "dev",
                prefer=columns,
                pair=pair,
            )
            if split == "dev":
                file = LabelledFile.read(table, columns)
                file.adopt_labels(labels, label_map)
                rows[split] = _kept(file, progress)
            else:  # Every row stays, since test_results.tsv is matched to them by position.
                cells = table.read().cells
                names = {"text": columns.text, "text_b": columns.text_b}
                texts = {role: cells[name] for role, name in names.items() if name}
                rows[split] = pd.DataFrame(texts).assign(label=labels[0])
    text = dataclasses.replace(given.text, pair="text_b" in rows[splits[0]])
    return Task(labels, text), rows


def _kept(file: LabelledFile, progress: Progress) -> pd.DataFrame:
    file.warn_of_rejected(progress)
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
        storage.write_bytes(copy, storage.read_bytes(path))
        yield copy


def _from_records(folder: str, given: Given, splits: list[str]) -> Dataset:
    paths = {split: shards(folder, name) for split, name in _RECORDS.items()}
    paths["test"] = paths["test"] or shards(folder, "test.tf_record")
    if absent := [split for split in splits if not paths[split]]:
        raise UsageError(f"{folder} has no {_RECORDS[absent[0]]}.")
    examples = {split: read_records(paths[split]) for split in splits}
    length = max(record_length(paths[split]) for split in splits)
    classes = 1 + max(int(part.label_ids.max()) for part in examples.values())
    labels = given.labels or _numbered(max(classes, given.classes))
    for split, part in examples.items():
        if part.label_ids.max() >= len(labels) or part.label_ids.min() < 0:
            raise UsageError(
                f"{paths[split][0]} has label ids up to {part.label_ids.max()}, but there are "
                f"{len(labels)} labels. Name them all with --labels."
            )
        _check_vocabulary(paths[split][0], part, given.text.vocabulary)
    pair = any(part.segment_ids.any() for part in examples.values())
    text = dataclasses.replace(given.text, max_seq_length=length, pair=bool(pair))
    return Dataset(folder, Task(labels, text), tuple(splits), examples.__getitem__)


def _check_vocabulary(path: str, examples: Examples, vocabulary: AnyVocabulary) -> None:
    """Records do not name their vocabulary, but they can show that it was another."""
    ids = examples.input_ids
    if not (
        ids.max() < len(vocabulary.tokens)
        and np.all(ids[examples.starts] == vocabulary.ids[vocabulary.start])
        and np.all(
            ids[examples.starts + examples.lengths - 1] == vocabulary.ids[vocabulary.separator]
        )
    ):
        raise UsageError(
            f"{path} was made with another vocabulary: its ids do not fit this one of "
            f"{len(vocabulary.tokens):,} tokens. Check --init_checkpoint and --vocab_file."
        )


def _numbered(classes: int) -> tuple[str, ...]:
    if classes < 2:
        raise UsageError("The data shows only one class. Name all the labels with --labels.")
    return tuple(map(str, range(classes)))
