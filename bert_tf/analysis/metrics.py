"""Accuracy, precision, recall and F1, and Google's file of results."""

from collections.abc import Mapping
from typing import Any

from bert_tf import storage


def write_eval_results(folder: str, accuracy: float, loss: float, record: Mapping[str, Any]) -> str:
    """eval_results.txt, as run_classifier.py writes it. `record` is the run's."""
    results = {
        "eval_accuracy": accuracy,
        "eval_loss": loss,
        "global_step": record["best"]["step"],
        "loss": loss,
    }
    path = storage.join(folder, "eval_results.txt")
    storage.write_bytes(path, "".join(f"{k} = {v}\n" for k, v in sorted(results.items())).encode())
    return path
