"""Reads a bundle. It needs only NumPy, so peers can import it."""

import json
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.timing import CLASSES

SCORING_BATCH = 256
_TIMED_STEPS = 50

Batches = dict[str, Any]  # What `pack` returns, with `label_ids` and `weights`, stacked.


def read_config(bundle: str) -> dict[str, Any]:
    return json.loads(Path(bundle, "bert_config.json").read_bytes())


def read_plans(bundle: str, name: str) -> dict[str, dict[str, Any]]:
    """By preset: its `recipe`, each step's learning rate, and the steps at which dev is scored."""
    return json.loads(Path(bundle, f"{name}.plans.json").read_bytes())


def read_batches(bundle: str, name: str, split: str) -> Batches:
    """Each feature is [shuffles, steps, ...]."""
    with np.load(f"{bundle}/{name}.{split}.npz") as stored:
        return {key: x if key == "weights" else x.astype(np.int32) for key, x in stored.items()}


def read_steps(bundle: str, name: str, split: str) -> list[Batches]:
    """The first shuffle, a batch at a time."""
    batches = read_batches(bundle, name, split)
    steps = range(batches["starts"].shape[1])
    return [{key: x[0, step] for key, x in batches.items()} for step in steps]


def timed_steps(bundle: str, name: str, split: str) -> list[Batches]:
    """Whole batches only: a short one would cost a static shape as much as a full one."""
    whole = [x for x in read_steps(bundle, name, split) if x["lengths"].all()][:_TIMED_STEPS]
    return [x | {"label_ids": x["label_ids"] % CLASSES} for x in whole]


def unpacked(steps: list[Batches]) -> list[tuple[np.ndarray, int]]:
    """Each example's ids and label."""
    return [
        (batch["input_ids"].reshape(-1)[start : start + length], int(label))
        for batch in steps
        for start, length, label in zip(
            batch["starts"], batch["lengths"], batch["label_ids"], strict=True
        )
        if length
    ]


def count(steps: list[Batches]) -> int:
    return sum(int(np.count_nonzero(batch["lengths"])) for batch in steps)
