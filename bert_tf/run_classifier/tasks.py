"""Where each of run_classifier.py's tasks keeps its texts and labels."""

import dataclasses
import re

import pandas as pd

from bert_tf import storage
from bert_tf.errors import UsageError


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
