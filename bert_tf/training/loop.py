"""The outer loop: train, score on dev, keep the best weights, save, and stop when asked.

Orbit's Controller is not used for this, because it prints and cannot stop early.
"""

import dataclasses
import math
import time
from typing import Any

import numpy as np
import tensorflow as tf

from bert_tf import storage
from bert_tf.errors import Stopped, UsageError
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.options.training import TrainOptions
from bert_tf.progress import Progress
from bert_tf.training.devices import Devices
from bert_tf.training.judging import collapse_warning, confidence_table, dev_scores, fit_temperature
from bert_tf.training.run import Run
from bert_tf.training.schedule import Schedule, next_multiple, scores_since_best
from bert_tf.training.scoring import Scorer
from bert_tf.training.signals import deferred_signals
from bert_tf.training.state import ResumeState
from bert_tf.training.step import Trainer

LOGS_FOLDER = "logs"
_ACCELERATOR_STEPS_PER_CALL = 50


class DivergedError(UsageError):
    """A search goes on after this one."""


@dataclasses.dataclass
class Loop:
    run: Run
    model: BertClassifier
    trainer: Trainer
    scorer: Scorer  # Of dev or, without dev data, of a sample of the training data.
    has_dev: bool
    state: ResumeState
    schedule: Schedule
    devices: Devices
    options: TrainOptions
    progress: Progress

    def train_from(self, step: int) -> None:
        record, total = self.run.record, self.schedule.total_steps
        record["history"] = [entry for entry in record["history"] if entry["step"] <= step]
        self._logs = tf.summary.create_noop_writer()
        if self.devices.is_chief:
            self._logs = tf.summary.create_file_writer(self.run.path(LOGS_FOLDER))
        self._losses, self._steps, self._seconds = 0.0, 0, 0.0  # Since the last score.
        with (
            deferred_signals() as received,
            self.progress.bar("Training", total, "steps", step) as advance,
        ):
            goes_on = self.schedule.follow(record["history"])
            while step < total and goes_on:
                evaluation = self.schedule.next_evaluation(step)
                save = min(evaluation, next_multiple(step, self.options.save_checkpoints_steps))
                count = min(save - step, self._steps_per_call())
                self._train(step, count)
                step += count
                advance(count, f"loss {self._losses / self._steps:.3f}")
                if step == evaluation:
                    self._evaluate(step)
                    goes_on = self.schedule.follow(record["history"])
                signal_number = max(self.devices.from_each_worker(received()))
                if (step == save or signal_number) and self.devices.is_chief:
                    self.state.save()
                if signal_number:
                    self.devices.from_each_worker(step)  # The others wait for the chief's save.
                    message = f"Saved at step {step} of {total}. The same command resumes the run."
                    raise Stopped(message, signal_number)
        if step < total:
            self.progress.note(f"Stopped early at step {step}: the dev score has stalled.")
        with storage.explained("write", self.run.path(LOGS_FOLDER)):
            self._logs.close()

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
        entry: dict[str, Any] = {
            "step": step,
            "epoch": round(step / self.schedule.epoch_steps, 2),
            "train_loss": self._losses / self._steps,
            "examples_per_second": self._steps * self.options.train_batch_size / self._seconds,
        }
        self._losses, self._steps, self._seconds = 0.0, 0, 0.0
        record, label_ids = self.run.record, self.scorer.examples.label_ids
        logits = self.scorer.logits()
        self._check_finite(float(np.sum(logits)), step)
        message = f"Epoch {entry['epoch']:g}, step {step}: training loss {entry['train_loss']:.3f}"
        is_best = True
        if self.has_dev:
            scores = dev_scores(logits, label_ids)
            entry |= {f"dev_{name}": value for name, value in scores.items()}
            self._log("dev", scores, step)
            is_best = scores_since_best([*record["history"], entry])[-1] == 0
            message += (
                f"; dev loss {scores['loss']:.3f}, accuracy {scores['accuracy']:.4f}, "
                f"macro-F1 {scores['macro_f1']:.4f}{' (best so far)' if is_best else ''}"
            )
        self.progress.note(message)
        record["history"].append(entry)
        warning = collapse_warning(logits, label_ids, self.run.task.labels, self.options, step)
        if is_best:
            record["best"], record["warnings"] = entry, [warning] if warning else []
            if self.has_dev:
                record["temperature"] = fit_temperature(logits, label_ids)
                record["dev_confidence"] = confidence_table(
                    logits / record["temperature"], label_ids
                )
        elif warning and not record["warnings"]:
            self.progress.warn(f"{warning} The better weights from before are kept.")
        if self.devices.is_chief:
            if is_best:
                self.run.write_weights(self.model)
            self.run.write_record()
        self.progress.scored(entry)

    def _check_finite(self, value: float, step: int) -> None:
        if not math.isfinite(value):
            raise DivergedError(
                f"Training has diverged by step {step}: its numbers are no longer finite. The "
                f"likely cause is that --learning_rate {self.options.learning_rate:g} is too high. "
                "Lower it, or try --precision float32."
            )

    def _log(self, group: str, values: dict[str, Any], step: int) -> None:
        with storage.explained("write", self.run.path(LOGS_FOLDER)), self._logs.as_default(step):
            for name, value in values.items():
                tf.summary.scalar(f"{group}/{name}", value)
