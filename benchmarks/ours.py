"""Our side of the benchmarks, through the Python API. Prints rates as JSON."""

import contextlib
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from bert_tf import api
from bert_tf.progress import Advance, Progress


class _Stopwatch(Progress):
    def __init__(self, steps: int) -> None:
        self.steps = steps
        self.times: list[float] = []

    @contextlib.contextmanager
    def bar(self, title: str, total: int | None, unit: str, done: int = 0) -> Iterator[Advance]:
        def advance(count: int, status: str) -> None:
            self.times.append(time.perf_counter())
            if len(self.times) > self.steps:
                raise TimeoutError

        yield advance


def train(records: str, steps: str) -> list[float]:
    """Default training, after the first step, which compiles. A rate for each ten steps."""
    stopwatch = _Stopwatch(int(steps))
    with tempfile.TemporaryDirectory() as run, contextlib.suppress(TimeoutError):
        api.train(records, run, progress=stopwatch)
    if len(stopwatch.times) <= int(steps):
        sys.exit("Training ended early.")
    return (10 * 32 / np.diff(stopwatch.times[::10])).tolist()


def predict(model: str, table: str, count: str, batch: str) -> list[float]:
    """From raw text, `batch` texts a call, in the file's order."""
    predictor, texts = api.load(model), pd.read_csv(table)["text"].tolist()[: int(count)]

    def rate(some: list[str]) -> float:
        started = time.perf_counter()
        for start in range(0, len(some), int(batch)):
            predictor.probabilities(some[start : start + int(batch)])
        return len(some) / (time.perf_counter() - started)

    rate(texts[:10])
    return [rate(texts) for _ in range(3)]


if __name__ == "__main__":
    jobs: dict[str, Any] = {"train": train, "predict": predict}
    print(json.dumps(jobs[sys.argv[1]](*sys.argv[2:])))
