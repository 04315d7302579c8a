"""Whole runs from a bundle, on the schedules that it stores. One takes seconds on a GPU."""

import functools
from typing import Any

import numpy as np

from benchmarks.gpu.step import Step, to_device
from benchmarks.gpu.stored import Batches, read_batches, read_config, read_plans, read_steps
from bert_tf.artifacts.metadata import HistoryEntry
from bert_tf.artifacts.target import SingleLabel
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.modeling.config import BertConfig
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.weights import load_encoder


class Trials:
    def __init__(self, bundle: str, name: str, precision: str = "bfloat16") -> None:
        self._bundle, self._precision = bundle, precision
        self._config = BertConfig(**read_config(bundle))
        self._train, self._plans = read_batches(bundle, name, "train"), read_plans(bundle, name)
        self._target = SingleLabel(tuple(map(str, range(self._train["label_ids"].max() + 1))))
        self._steps: dict[tuple, Step] = {}
        self._held_out = functools.cache(lambda split: to_device(read_steps(bundle, name, split)))

    def run(self, preset: str, splits: tuple[str, ...], seed: int) -> dict[str, Any]:
        """The scores of the weights that were best on dev. `step` is left with the last ones."""
        plan = self._plans[preset]
        options = TrainOptions(output_dir=".", **plan["recipe"] | {"seed": seed})
        self.step, draws = self._step_for(options), np.random.default_rng(seed)
        head = self.step.model.logits.kernel
        head.assign(draws.normal(0, self._config.initializer_range, head.shape))
        self.step.begin(options)

        shuffles, steps = self._train["starts"].shape[:2]
        scored = []
        for done, rate in enumerate(plan["rates"]):
            if done % steps == 0:
                shuffle, order = (seed + done // steps) % shuffles, draws.permutation(steps)
            batch = {key: x[shuffle, order[done % steps]] for key, x in self._train.items()}
            self.step.train(batch, rate)
            if done + 1 in plan["evaluations"]:
                scored.append({split: self._scores(split) for split in splits})
        selection_score = self._target.selection_score
        return max(scored, key=lambda x: HistoryEntry(0, dev=x["dev"]).rank(selection_score))

    def _step_for(self, options: TrainOptions) -> Step:
        kind = options.dropout, options.freeze_layers, bool(options.adversarial_size)
        if kind not in self._steps:
            config = self._config.with_dropout(options.dropout)
            model = BertClassifier(config, self._target.width, self._precision, initializer="zeros")
            load_encoder(model.encoder, dict(np.load(f"{self._bundle}/weights.npz")), self._bundle)
            if options.freeze_layers is not None:
                model.encoder.freeze(options.freeze_layers)
            self._steps[kind] = Step(model, options)
        return self._steps[kind]

    def _scores(self, split: str) -> dict[str, float]:
        batches: list[Batches] = self._held_out(split)
        logits = np.concatenate([self.step.logits(batch) for batch in batches])
        labels, lengths = (
            np.concatenate([x[k] for x in batches]) for k in ("label_ids", "lengths")
        )
        return self._target.scores(logits[lengths > 0], labels[lengths > 0])
