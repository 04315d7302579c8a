"""The outer loop: train, score on dev, keep the best weights, save, and stop when asked.

Orbit's Controller is not used for this, because it prints and cannot stop early.
"""

import dataclasses
import math
import time
from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from bert_tf.artifacts.metadata import HistoryEntry
from bert_tf.artifacts.target import Target
from bert_tf.errors import Stopped, UsageError, explained
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.options.train import ENOUGH_STEPS, TrainOptions
from bert_tf.progress import SCORE_TITLES, Progress
from bert_tf.signals import deferred_signals
from bert_tf.training.devices import Devices
from bert_tf.training.evaluator import Evaluator
from bert_tf.training.optimization import Schedule, evaluations_since_best, next_multiple
from bert_tf.training.run import Run
from bert_tf.training.state import ResumeState
from bert_tf.training.step import Trainer

Pruner = Callable[[Sequence[HistoryEntry]], bool]  # Whether to give up, by the history so far.

LOGS_FOLDER = "logs"
_ACCELERATOR_STEPS_PER_CALL = 50


class DivergedError(UsageError):
    """A search goes on after this one."""


@dataclasses.dataclass
class Loop:
    run: Run
    model: BertClassifier
    trainer: Trainer
    evaluator: Evaluator  # Of dev or, without dev data, of a sample of the training data.
    has_dev: bool
    state: ResumeState
    schedule: Schedule
    devices: Devices
    options: TrainOptions
    progress: Progress

    def train_from(self, step: int, prune: Pruner | None = None) -> Run:
        """The run is finished at the end, unless it was pruned."""
        total, is_pruned = self.schedule.total_steps, False
        history = tuple(entry for entry in self.run.metadata.history if entry.step <= step)
        self.run = self.run.updated(history=history)
        self._logs = tf.summary.create_noop_writer()
        if self.devices.is_chief:
            self._logs = tf.summary.create_file_writer(self.run.path(LOGS_FOLDER))
        self._losses, self._steps, self._seconds = 0.0, 0, 0.0  # Since the last score.
        with (
            deferred_signals() as received,
            self.progress.bar("Training", total, "steps", step) as advance,
        ):
            goes_on = self._follow_history()
            while step < total and goes_on and not is_pruned:
                evaluation = self.schedule.next_evaluation(step)
                save = min(evaluation, next_multiple(step, self.options.save_checkpoints_steps))
                count = min(save - step, self._steps_per_call())
                self._train(step, count)
                step += count
                advance(count, f"loss {self._losses / self._steps:.3f}")
                if step == evaluation:
                    self._evaluate(step)
                    goes_on = self._follow_history()
                    is_pruned = bool(prune and step < total and prune(self.run.metadata.history))
                signal_number = max(self.devices.from_each_worker(received()))
                if (step == save or signal_number) and self.devices.is_chief:
                    self.state.save()
                if signal_number:
                    self.devices.from_each_worker(step)  # The others wait for the chief's save.
                    message = f"Saved at step {step} of {total}. The same command resumes the run."
                    raise Stopped(message, signal_number)
        if step < total and not is_pruned:
            self.progress.note(f"Stopped early at step {step}: the dev score has stalled.")
        with explained("write", self.run.path(LOGS_FOLDER)):
            self._logs.close()
        return self.run.updated(finished=not is_pruned)

    def _follow_history(self) -> bool:
        history, target = self.run.metadata.history, self.run.task.target
        return self.schedule.follow(history, target.selection_score)

    def _steps_per_call(self) -> int:
        usual = 1 if self.devices.kind == "CPU" else _ACCELERATOR_STEPS_PER_CALL
        return self.options.iterations_per_loop or usual

    def _train(self, step: int, count: int) -> None:
        started = time.perf_counter()
        loss_sum = self.trainer.train(tf.constant(count))["loss_sum"]
        self._seconds += time.perf_counter() - started
        self._losses += loss_sum
        self._steps += count
        self._check_finite(loss_sum, step + count)
        rate = self.schedule.learning_rate(step + count - 1)
        self._log("train", {"loss": loss_sum / count, "learning_rate": rate}, step + count)

    def _evaluate(self, step: int) -> None:
        target, label_ids = self.run.task.target, self.evaluator.examples.labels
        logits = self.evaluator.logits()
        self._check_finite(float(np.sum(logits)), step)
        entry = HistoryEntry(
            step,
            epoch=round(step / self.schedule.epoch_steps, 2),
            train_loss=self._losses / self._steps,
            examples_per_second=self._steps * self.options.train_batch_size / self._seconds,
            dev=target.scores(logits, label_ids) if self.has_dev else {},
        )
        self._losses, self._steps, self._seconds = 0.0, 0, 0.0
        self._log("dev", entry.dev, step)
        history = (*self.run.metadata.history, entry)
        self.run = self.run.updated(history=history)
        is_best = evaluations_since_best(history, target.selection_score)[-1] == 0
        calibrated = target.calibrated(logits, label_ids) if self.has_dev else target
        warning = collapse_warning(calibrated, logits, label_ids, self.options, step)
        if is_best:
            self.run = self.run.updated(best=entry, warnings=(warning,) if warning else ())
            task = dataclasses.replace(self.run.task, target=calibrated)
            self.run = dataclasses.replace(self.run, task=task)
        if self.devices.is_chief:
            if is_best:
                self.run.write_weights(self.model)
            self.run.write_record()
        self.progress.note(_in_words(entry, is_best))
        if warning and not self.run.metadata.warnings:
            self.progress.warn(f"{warning} The better weights from before are kept.")

    def _check_finite(self, value: float, step: int) -> None:
        if not math.isfinite(value):
            raise DivergedError(
                f"Training has diverged by step {step}: its numbers are no longer finite. The "
                f"likely cause is that --learning_rate {self.options.learning_rate:g} is too high. "
                "Lower it, or try --precision float32."
            )

    def _log(self, group: str, values: Mapping[str, Any], step: int) -> None:
        with explained("write", self.run.path(LOGS_FOLDER)), self._logs.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value)


def _in_words(entry: HistoryEntry, is_best: bool) -> str:
    line = f"Epoch {entry.epoch:g}, step {entry.step}: training loss {entry.train_loss:.3f}"
    scores = ", ".join(
        f"{SCORE_TITLES[name]} {value:.{3 if name == 'loss' else 4}f}"
        for name, value in entry.dev.items()
    )
    return f"{line}; dev {scores}{' (best so far)' if is_best else ''}" if scores else line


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
