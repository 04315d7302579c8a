"""Whole runs on JAX, with the schedule of `training/schedule.py`. One takes seconds on a GPU."""

import functools
import math
from typing import Any

import jax
import numpy as np

from benchmarks.gpu.jax_step import Step
from benchmarks.gpu.stored import Batches, read_batches, read_config, read_steps
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.modeling.config import BertConfig
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.weights import load_encoder
from bert_tf.training.judging import dev_scores


class Trials:
    def __init__(self, bundle: str, name: str) -> None:
        self._bundle = bundle
        self._config = BertConfig(**read_config(bundle))
        self._train = read_batches(bundle, name, "train")
        self._examples = int(np.count_nonzero(self._train["lengths"][0]))
        self._classes = int(self._train["label_ids"].max()) + 1
        self._steps: dict[tuple, Step] = {}
        self._held_out = functools.cache(
            lambda split: jax.device_put(read_steps(bundle, name, split))
        )

    def run(self, preset: str, splits: tuple[str, ...], seed: int) -> dict[str, Any]:
        """The scores of the weights that were best on dev."""
        layers = self._config.num_hidden_layers
        options = TrainOptions(output_dir=".", seed=seed).with_preset(preset, self._examples, layers)
        step, draws = self._step_for(options), np.random.default_rng(options.seed)
        head = step.model.logits.kernel
        head.assign(draws.normal(0, self._config.initializer_range, head.shape))
        step.begin(options)

        shuffles, steps = self._train["starts"].shape[:2]
        total = math.ceil(steps * options.num_train_epochs)
        warm_up = int(total * options.warmup_proportion)
        scored = []
        for done in range(total):
            if done % steps == 0:
                shuffle, order = (options.seed + done // steps) % shuffles, draws.permutation(steps)
            batch = {key: x[shuffle, order[done % steps]] for key, x in self._train.items()}
            share = min((done + 1) / (warm_up + 1), (total - done) / (total - warm_up))
            step.train(batch, options.learning_rate * share)
            left = -(done + 1) % steps
            if left == 0 or done + 1 == total or (steps >= 100 and left == steps // 2):
                scored.append({split: self._scores(step, split) for split in splits})
        return max(scored, key=lambda x: (x["dev"]["macro_f1"], -x["dev"]["loss"]))

    def _step_for(self, options: TrainOptions) -> Step:
        kind = options.dropout, options.freeze_layers, bool(options.adversarial_size)
        if kind not in self._steps:
            config = self._config.with_dropout(options.dropout)
            model = BertClassifier(config, self._classes, "bfloat16", initializer="zeros")
            load_encoder(model.encoder, dict(np.load(f"{self._bundle}/weights.npz")), self._bundle)
            if options.freeze_layers is not None:
                model.encoder.freeze(options.freeze_layers)
            self._steps[kind] = Step(model, options)
        return self._steps[kind]

    def _scores(self, step: Step, split: str) -> dict[str, float]:
        batches: list[Batches] = self._held_out(split)
        logits = np.concatenate([step.logits(batch) for batch in batches])
        labels, lengths = (
            np.concatenate([x[k] for x in batches]) for k in ("label_ids", "lengths")
        )
        return dev_scores(logits[lengths > 0], labels[lengths > 0])
