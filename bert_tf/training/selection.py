"""Scores a classifier as it trains, and keeps the weights and the calibration that dev chooses."""

import dataclasses

import numpy as np

from bert_tf.artifacts.metadata import HistoryEntry
from bert_tf.artifacts.target import Target
from bert_tf.data.examples import Examples
from bert_tf.data.reference import Reference
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.options.train import ENOUGH_STEPS, TrainOptions
from bert_tf.progress import SCORE_TITLES, Progress
from bert_tf.training.devices import Devices
from bert_tf.training.evaluator import Evaluator
from bert_tf.training.loop import check_finite
from bert_tf.training.optimization import evaluations_since_best
from bert_tf.training.run import Run

_SAMPLE_WITHOUT_DEV = 128


class BestWeights:
    """Where dev does not choose, the latest are the best, and the calibration stays as it is.

    A student's latest are its best too: it only gets closer to its teacher, whatever luck dev has.
    """

    def __init__(
        self,
        run: Run,
        model: BertClassifier,
        train: Examples,
        dev: Examples | None,
        reference: Reference,
        options: TrainOptions,
        devices: Devices,
        progress: Progress,
        is_student: bool,
    ) -> None:
        self.run, self.history = run, run.metadata.history
        self.selection_score = run.task.target.selection_score
        self._model, self._options, self._progress = model, options, progress
        self._reference, self._is_student = reference, is_student
        self._has_dev, self._is_chief = dev is not None, devices.is_chief
        # Without dev, a sample of the training rows still shows a collapse.
        sample = np.unique(np.linspace(0, len(train) - 1, _SAMPLE_WITHOUT_DEV, dtype=int))
        examples = dev or train.take(sample)
        self._labels = examples.labels
        self._evaluator = Evaluator.of_logits(model, examples, options.eval_batch_size, devices)

    def validate(self, entry: HistoryEntry) -> None:
        target, labels, logits = self.run.task.target, self._labels, self._evaluator.outputs()
        check_finite(float(np.sum(logits)), entry.step, self._options)
        chooses = self._has_dev and self.run.metadata.dev_chooses
        if self._has_dev:
            scores = target.scores(logits, labels)
            if not chooses:  # With the thresholds that the model keeps, not with dev's own.
                scores |= target.answer_scores(target.decode(target.activate(logits))[0], labels)
            entry = dataclasses.replace(entry, dev=scores)
        self.history = (*self.history, entry)
        self.run = self.run.updated(history=self.history)
        ranks = chooses and not self._is_student
        is_best = not ranks or evaluations_since_best(self.history, self.selection_score)[-1] == 0
        calibrated = target.calibrated(logits, labels) if chooses else target
        warning = collapse_warning(calibrated, logits, labels, self._options, entry.step)
        if is_best:
            self.run = self.run.updated(best=entry, warnings=(warning,) if warning else ())
            self.run = self.run.with_target(calibrated)
            if self._has_dev:
                answers, _ = calibrated.decode(calibrated.activate(logits))
                self._reference = self._reference.with_dev(labels, answers)
        if self._is_chief:
            if is_best:
                self.run.write_weights(self._model)
                self._reference.write(self.run.folder)
            self.run.write_record()
        self._progress.note(in_words(entry) + " (best so far)" * (is_best and ranks))
        if warning and not self.run.metadata.warnings:
            self._progress.warn(f"{warning} The better weights from before are kept.")


def in_words(entry: HistoryEntry) -> str:
    line = f"Epoch {entry.epoch:g}, step {entry.step}: training loss {entry.train_loss:.3f}"
    scores = ", ".join(
        f"{SCORE_TITLES[name]} {value:.{3 if name == 'loss' else 4}f}"
        for name, value in entry.dev.items()
    )
    return f"{line}; dev {scores}" if scores else line


def collapse_warning(
    target: Target,
    logits: np.ndarray,
    label_ids: np.ndarray,
    options: TrainOptions,
    steps: int,
) -> str | None:
    predicted, _ = target.decode(target.activate(logits))
    if len(np.unique(predicted, axis=0)) > 1 or len(np.unique(label_ids, axis=0)) == 1:
        return None
    rate = f"--learning_rate {options.learning_rate:g}"
    if options.learning_rate * options.bottom_rate_share**0.5 >= 2e-4:  # The middle layer's.
        cause = f"{rate} is too high: leave it out, or give about 2e-5 to 5e-5"
    elif steps < ENOUGH_STEPS:
        cause = f"{steps} steps are too few: raise --num_train_epochs"
    elif np.bincount(target.strata(label_ids)).max() > 0.9 * len(label_ids):
        cause = "the classes are very unequal: try --balance weights"
    else:
        cause = f"{rate} is too high for this data, or the labels do not follow from the texts"
    answer = target.names(predicted[:1])[0]
    shown = answer if len(answer) <= 80 else f"{answer[:79]}…"  # Many columns make it long.
    return (
        f"The model has collapsed to one class: it predicts {shown!r} for every text. The likely "
        f"cause is that {cause}."
    )
