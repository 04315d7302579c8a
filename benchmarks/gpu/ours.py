"""Our side of the GPU timings, with random weights."""

import jax

from benchmarks.gpu.step import Step
from benchmarks.gpu.stored import count, read_config, timed_steps
from benchmarks.gpu.turns import take_turns
from benchmarks.timing import CLASSES, run_job
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.modeling.config import BertConfig
from bert_tf.options.train import TrainOptions


def _step(bundle: str) -> Step:
    config = BertConfig(**read_config(bundle))
    options = TrainOptions(output_dir=".").with_preset("plain", 1, config.num_hidden_layers)
    step = Step(BertClassifier(config, CLASSES, "bfloat16"), options)
    step.begin(options)
    return step


def train(bundle: str, name: str) -> None:
    step, batches = _step(bundle), jax.device_put(timed_steps(bundle, name, "train"))
    take_turns(
        lambda: jax.block_until_ready([step.train(x, 2e-5) for x in batches]), count(batches)
    )


def predict(bundle: str, name: str) -> None:
    step, batches = _step(bundle), jax.device_put(timed_steps(bundle, name, "dev"))
    take_turns(lambda: jax.block_until_ready([step.logits(x) for x in batches]), count(batches))


if __name__ == "__main__":
    run_job(train, predict)
