"""The labelled rows that a model is judged on: a user's file, or a split of its records."""

import dataclasses
from collections.abc import Sequence

import pandas as pd

from bert_tf.artifacts.several_columns import SeveralColumns
from bert_tf.artifacts.stored_model import StoredModel
from bert_tf.artifacts.target import Target
from bert_tf.data.dataset import open_own_records
from bert_tf.data.labels import read_label_map
from bert_tf.data.rows import LabelledFile
from bert_tf.data.texts import NO_TEXT_LEFT
from bert_tf.errors import UsageError
from bert_tf.options.evaluate import TestSetOptions
from bert_tf.progress import Progress
from bert_tf.text.library_engine import LibraryEncoder
from bert_tf.text.settings import TextSettings


@dataclasses.dataclass(frozen=True)
class TestSet:
    name: str
    split: str | None  # Unless it is a file.
    rows: pd.DataFrame  # `line`, `text`, any `text_b`, `label`, and `source.<other column>`
    left_out: int


def load_test_set(
    models: Sequence[StoredModel], options: TestSetOptions, progress: Progress
) -> TestSet:
    """The rows that all the models can answer, with the labels and records of the first."""
    task = models[0].task
    if options.file is not None and options.split:
        raise UsageError("Give either a FILE or --split.")
    if options.file is None:
        folder, split, rows = _from_records(models[0], options, progress)
        name, total = f"the {split} split of {folder}", len(rows)
    else:
        file = LabelledFile.read(
            options.file,
            options,
            progress,
            label_column=options.label_column,
            pair=task.text.pair,
            prefer=task.columns,
        )
        file.adopt(_with_label_map(file, task.target, options, progress))
        file.report(progress)
        name, split, rows, total = file.name, None, file.kept(), len(file.rows)
    for model in models:
        rows = answerable(rows, model.task.text, progress)
    return TestSet(name, split, rows, total - len(rows))


def answerable(rows: pd.DataFrame, settings: TextSettings, progress: Progress) -> pd.DataFrame:
    emptied = LibraryEncoder(settings).tokenize(rows["text"].tolist())[1] == 0
    if emptied.all():
        raise UsageError("Cleaning leaves nothing of any text. Check --text_column.")
    if emptied.any():
        progress.warn(f"{emptied.sum():,} rows are left out ({NO_TEXT_LEFT}).")
    return rows[~emptied].reset_index(drop=True)


def _with_label_map(
    file: LabelledFile, target: Target, options: TestSetOptions, progress: Progress
) -> Target:
    if options.label_map is None:
        if target.label_map:
            pairs = ",".join(f"{old}={new}" for old, new in list(target.label_map.items())[:10])
            progress.note(f"Renaming labels as in training: {pairs}")
        return target
    found = () if target.label_shape else file.rows.cells[file.columns.label].unique()
    label_map = read_label_map(options.label_map, found)
    parts = [dataclasses.replace(part.target, label_map=label_map) for part in target.parts]
    return SeveralColumns.of(parts) if parts[1:] else parts[0]


def _from_records(
    model: StoredModel, options: TestSetOptions, progress: Progress
) -> tuple[str, str, pd.DataFrame]:
    task = model.task
    dataset = open_own_records(model, options.data_dir, "Give a labelled FILE, or --data_dir.")
    folder, split = dataset.folder, options.split or dataset.held_out
    if (rows := dataset.read_rows(split)) is None:
        estimate, known = "", model.metadata.cross_validation
        if known:
            estimate = (
                f" Cross-validation on the training rows gave an accuracy of {known['low']:.2f} "
                f"to {known['high']:.2f} before fine-tuning."
            )
        wanted = options.split or "test or dev"
        raise UsageError(f"{folder} has no {wanted} split. Give a labelled FILE.{estimate}")
    ours, theirs = task.target, dataset.task.target
    fits = ours.activation == theirs.activation and set(theirs.labels) <= set(ours.labels)
    if not fits or dataset.task.text.pair != task.text.pair:
        raise UsageError(f"{folder} has other labels or texts a row than the model.")
    if split != "test" and not options.split and model.metadata.dev_chooses:
        progress.warn("There is no test split. Dev chose these weights, so it flatters them.")
    return folder, split, rows
