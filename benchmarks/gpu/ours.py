"""Our side of the GPU timings, with random weights."""

import jax

from benchmarks.gpu.jax_step import Step
from benchmarks.gpu.stored import Batches, count, first_steps, read_batches, read_config
from benchmarks.timing import CLASSES, TRAINING_WARM_UPS, Timing, run_job, timed
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.modeling.config import BertConfig
from bert_tf.options.training import TrainOptions


def _step(bundle: str) -> Step:
    config = BertConfig(**read_config(bundle))
    options = TrainOptions(output_dir=".").settled("plain", 1, config.num_hidden_layers)
    step = Step(BertClassifier(config, CLASSES, "bfloat16"), options)
    step.begin(options)
    return step


def train(bundle: str, name: str, steps: str) -> Timing:
    step, batches = _step(bundle), first_steps(read_batches(bundle, name, "train"), int(steps))

    def one_pass(some: list[Batches]) -> None:
        jax.block_until_ready([step.train(batch, 2e-5) for batch in some])

    return timed(one_pass, [jax.device_put(batches)], count(batches), TRAINING_WARM_UPS)


def predict(bundle: str, name: str) -> Timing:
    step, batches = _step(bundle), first_steps(read_batches(bundle, name, "dev"))

    def one_pass(some: list[Batches]) -> None:
        jax.block_until_ready([step.logits(batch) for batch in some])

    return timed(one_pass, [jax.device_put(batches)], count(batches), TRAINING_WARM_UPS)


if __name__ == "__main__":
    run_job(train, predict)
