"""Our side of the benchmarks, through the Python API."""

import contextlib
import dataclasses
import json
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from benchmarks.timing import (
    BATCH,
    PASSES,
    TRAINING_WARM_UPS,
    Timing,
    in_batches,
    read_table,
    run_job,
    timed,
)
from bert_tf import api
from bert_tf.artifacts.stored_model import WEIGHTS_FILE
from bert_tf.progress import Advance, Progress

TINY = {
    "hidden_size": 32,
    "num_hidden_layers": 2,
    "num_attention_heads": 2,
    "intermediate_size": 64,
}


class _Steps(Progress):
    def __init__(self, limit: int | None = None) -> None:
        self.limit = limit
        self.times: list[float] = []

    @contextlib.contextmanager
    def bar(self, title: str, total: int | None, unit: str, done: int = 0) -> Iterator[Advance]:
        def advance(count: int, status: str) -> None:
            self.times.append(time.time())
            if len(self.times) == self.limit:
                raise TimeoutError

        yield advance


def train(records: str) -> Timing:
    """A run with every weight trained. As for the peers, each pass has the same batches, so that
    the warm-up compiles for all of them, and nothing is saved.
    """
    api.start_tensorflow()
    from bert_tf.data.sampler import sequential_sampler

    steps, epochs = _Steps(), TRAINING_WARM_UPS + PASSES
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch(
            "bert_tf.training.fit.training_sampler", lambda train, *_: sequential_sampler(train)
        ),
        mock.patch("bert_tf.training.state.ResumeState.save"),
        mock.patch("bert_tf.training.run.Run.write_weights"),
        mock.patch("bert_tf.training.selection._SAMPLE_WITHOUT_DEV", 2),
    ):
        run = api.train(records, folder, preset="plain", num_train_epochs=epochs, progress=steps)
    rates = [entry.examples_per_second for entry in run.metadata.history[-PASSES:]]
    return {"rates": rates, "first_done": steps.times[0]}


def pretrain(table: str) -> Timing:
    """As `train`, and as for the peer: each pass has the same batches and masks."""
    api.start_tensorflow()
    from bert_tf.data.text_shards import TextShards
    from bert_tf.training.devices import fast_precisions

    def first_epoch_only(*arguments: Any, sampler: Any = TextShards.sampler) -> Any:
        open_shard = (own := sampler(*arguments)).opener()
        return dataclasses.replace(own, opener=lambda: lambda epoch, x: open_shard(0 * epoch, x))

    steps, epochs = _Steps(), TRAINING_WARM_UPS + PASSES
    with (
        tempfile.TemporaryDirectory() as folder,
        mock.patch.object(TextShards, "sampler", first_epoch_only),
        mock.patch("bert_tf.training.state.ResumeState.save"),
    ):
        api.pretrain(table, folder, num_train_epochs=epochs, progress=steps)
        record = json.loads(Path(folder, "pretrain.json").read_bytes())
    # The loop counts an epoch's short last batch as whole.
    trained = record["texts"] - record["held_out"]
    share = trained / (-(-trained // BATCH) * BATCH)
    rates = [share * entry["examples_per_second"] for entry in record["history"][-PASSES:]]
    return {"rates": rates, "first_done": steps.times[1], "precision": fast_precisions()[0]}


def train_briefly(records: str, steps: str) -> None:
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(TimeoutError):
        api.train(records, folder, progress=_Steps(int(steps)))


def predict(model: str, table: str, batch: str) -> Timing:
    """From raw text to labels, `batch` texts a call, in the file's order."""
    predictor, (texts, _) = api.load(model), read_table(table)
    predictor.predict(texts[0])
    first = {"first_done": time.time()}
    return timed(predictor.predict, in_batches(texts, int(batch)), len(texts)) | first


def products() -> dict[str, float | str]:
    """The speed of a layer's largest matrix product, alone and with its operands in the cache."""
    api.start_tensorflow()
    import tensorflow as tf

    from bert_tf.training.devices import fast_precisions

    precision = fast_precisions()[0]
    left, right = (tf.random.normal(s, dtype=precision) for s in ((2048, 768), (768, 3072)))
    rates = timed(lambda _: left @ right, range(5), 5, passes=50)["rates"]
    return {"precision": precision, "flops": max(rates) * 2 * 2048 * 768 * 3072}


def write_tiny_checkpoint(folder: str) -> None:
    """Random weights, with the default model's vocabulary."""
    api.start_tensorflow()
    from bert_tf.modeling.classifier import BertClassifier
    from bert_tf.pretrained import safetensors_file, sources, weights

    base = sources.find_pretrained(None)
    config = dataclasses.replace(base.config, **TINY)  # type: ignore[arg-type]
    variables = weights.encoder_variables(BertClassifier(config, 2).encoder)
    tensors = {name: variable.numpy() for name, variable in variables.items()}
    safetensors_file.write_safetensors(tensors, f"{folder}/{WEIGHTS_FILE}")
    Path(folder, sources.CONFIG_FILE).write_text(json.dumps(dataclasses.asdict(config)))
    Path(folder, base.vocabulary.file_name).write_bytes(base.vocabulary.to_bytes())


if __name__ == "__main__":
    run_job(train, pretrain, train_briefly, predict, products, write_tiny_checkpoint)
