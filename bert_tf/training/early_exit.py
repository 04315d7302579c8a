"""Chooses a student's depth and early exits: the least work that keeps the teacher's dev score."""

import dataclasses
import itertools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
import tensorflow as tf

from bert_tf.artifacts import storage
from bert_tf.artifacts.exits import Blend, Exits
from bert_tf.artifacts.stored_model import NGRAMS_FILE, TEACHER_FILE
from bert_tf.artifacts.target import Target
from bert_tf.data.examples import Examples
from bert_tf.data.reference import Reference
from bert_tf.data.sampler import sequential_sampler
from bert_tf.options.distill import DistillOptions
from bert_tf.pretrained.safetensors_file import write_safetensors
from bert_tf.progress import Progress
from bert_tf.training.devices import Devices
from bert_tf.training.evaluator import Evaluator
from bert_tf.training.ngrams import ngram_features, ngram_weight
from bert_tf.training.run import NGRAMS_TENSOR, Run, holding

_MARGINS = np.arange(6, 0, -0.25).tolist()  # From the most careful.
_AS_GOOD = 0.001  # Where no choice reaches the mark, this near to the best will do.
_ALLOWANCE_USED = 0.9  # The rest is left for int8's rounding.
_CHANCE_ALLOWED = 0.5  # New texts may lose this much of the allowance more than dev does.
_ROWS_TO_SHOW_A_LOSS = 1000  # Of dev. With fewer, one point is within chance.
_TEACHERS_PRICE = 1.25  # It more than doubles the size, so it must save a fifth of the work.


class Teacher(NamedTuple):
    layers: int
    head: str
    logits: np.ndarray  # For dev.


class Choice(NamedTuple):
    exits: Exits
    logits: np.ndarray
    mean_layers: float  # That a token passes through.
    teachers_share: float  # Of the texts.

    @property
    def cost(self) -> float:
        return self.mean_layers * (_TEACHERS_PRICE if self.exits.teacher_layers else 1)


class _Scored(NamedTuple):
    exits: Exits
    cost: float
    score: float  # The least of its own and those of more careful margins.


def with_exits(
    student: Run,
    teacher: Run,
    teacher_logits: np.ndarray,
    ngram_table: np.ndarray | None,
    dev: Examples,
    options: DistillOptions,
    devices: Devices,
    progress: Progress,
) -> Run:
    """The weights stay as they are, so that a finished student can choose again."""
    target, theirs = student.task.target, teacher.task.target
    predicted, _ = theirs.decode(theirs.activate(teacher_logits))
    score = theirs.answer_scores(predicted, dev.labels)[theirs.selection_score]
    marks = [score - share * options.allowed_loss for share in (_ALLOWANCE_USED, 1)]
    last, head = None, teacher.metadata.options.head
    # Label words need a template that the student's texts lack, and exits do not nest.
    if options.ask_teacher and head not in ("label_words", "exits"):
        last = Teacher(teacher.config.num_hidden_layers, head, teacher_logits)
    by_exit = _every_exit(student, dev, options.eval_batch_size, devices)
    weight = 0.0
    if ngram_table is not None:
        added = ngram_features(dev, len(ngram_table)) @ ngram_table
        weight = ngram_weight(by_exit, added, dev.labels, target)
        by_exit += weight * added
    choice = choose_exits(by_exit, last, dev, target, marks, _CHANCE_ALLOWED * options.allowed_loss)
    exits, logits, mean_layers, teachers_share = choice
    assert student.metadata.best
    best = dataclasses.replace(student.metadata.best, dev=target.scores(logits, dev.labels))
    student = student.updated(exits=dataclasses.replace(exits, ngram_weight=weight), best=best)
    student = student.with_target(target.calibrated(logits, dev.labels))
    with holding(student.folder, devices):
        if devices.is_chief:
            _store(student, teacher, ngram_table, logits, dev)
        devices.from_each_worker(0)
    progress.note(f"Dev texts take {mean_layers:.1f} layers on average. It has {exits.layers}.")
    if student.asks_teacher:
        progress.note(
            f"A copy of the teacher answers the hardest {teachers_share:.1%}. For a smaller model "
            "without it, give --ask_teacher=false."
        )
        if len(dev) < _ROWS_TO_SHOW_A_LOSS:
            progress.note(
                f"{len(dev):,} dev rows show a loss only roughly, so it asks to be safe. More dev "
                "rows, or a larger --max_loss, give a faster student."
            )
    return student


def _every_exit(student: Run, dev: Examples, batch_size: int, devices: Devices) -> np.ndarray:
    """[layers, examples, width]"""
    layers = student.config.num_hidden_layers
    with devices.failures_explained():
        with devices.strategy.scope():
            model = student.updated(exits=None).load_model(devices.precision)
        flat = Evaluator(
            lambda inputs: tf.concat(tf.unstack(model.every_exit(inputs)), axis=1),
            *(layers * student.task.target.width, sequential_sampler(dev), batch_size, devices),
        ).outputs()
    return np.stack(np.split(flat, layers, axis=1))


def _store(
    student: Run, teacher: Run, ngram_table: np.ndarray | None, logits: np.ndarray, dev: Examples
) -> None:
    """In such an order that run.json never counts on a file that is not there."""
    target, needed = student.task.target, student.student_files
    if TEACHER_FILE in needed:
        write_safetensors(teacher.answering_tensors(), student.path(TEACHER_FILE))
    if ngram_table is not None and NGRAMS_FILE in needed:
        write_safetensors({NGRAMS_TENSOR: ngram_table}, student.path(NGRAMS_FILE))
    if reference := Reference.read(student):
        answers, _ = target.decode(target.activate(logits))
        reference.with_dev(dev.labels, answers).write(student.folder)
    student.write_record()
    for name in {TEACHER_FILE, NGRAMS_FILE}.difference(needed):
        storage.remove(student.path(name))


def choose_exits(
    by_exit: np.ndarray,
    teacher: Teacher | None,
    dev: Examples,
    target: Target,
    marks: Sequence[float],
    allowed_error: float = 0.0,
) -> Choice:
    """For the first mark that can be reached. `by_exit` is [layers, examples, width]."""

    def tried(exits: Exits) -> Choice:
        blend, mean_layers, goes_on = Blend(exits, target), 0.0, np.ones(len(dev), bool)
        for logits in by_exit[: exits.layers]:
            mean_layers += float(np.average(goes_on, weights=dev.lengths))
            goes_on = goes_on if (still := blend.add(logits)) is None else still
        if not (teacher and exits.teacher_layers):
            return Choice(exits, blend.logits, mean_layers, 0)
        mean_layers += teacher.layers * float(np.average(goes_on, weights=dev.lengths))
        blend.add(teacher.logits)
        return Choice(exits, blend.logits, mean_layers, float(goes_on.mean()))

    found = []
    for series in _series(len(by_exit), teacher, target):
        score = math.inf  # A bold margin that outdoes a careful one has only been lucky.
        for choice in map(tried, series):
            own = target.scores(choice.logits, dev.labels)[target.selection_score]
            if teacher and choice.exits.teacher_layers:
                # With the teacher, some margin always just reaches the mark, if only by luck.
                error = _standard_error(target, choice.logits, teacher.logits)
                own -= max(error - allowed_error, 0)
            score = min(score, own)
            if not teacher or choice.mean_layers < teacher.layers:
                found.append(_Scored(choice.exits, choice.cost, score))
    best = max(x.score for x in found)
    mark = next(mark for mark in (*marks, best - _AS_GOOD) if mark <= best)
    return tried(min((x for x in found if x.score >= mark), key=lambda x: x.cost).exits)


def _standard_error(target: Target, logits: np.ndarray, others: np.ndarray) -> float:
    """Of the difference in accuracy, at most: only where two answers differ can one be better."""
    answers = (target.decode(target.activate(x))[0] for x in (logits, others))
    return math.sqrt((1 - target.is_right(*answers).mean()) / len(logits))


def _series(most_layers: int, teacher: Teacher | None, target: Target) -> Iterator[list[Exits]]:
    """In each, only the margin differs, from the most careful."""
    margins = _MARGINS if target.has_confidence else []
    for layers in range(1, most_layers + 1):
        for averaged, falling in itertools.product((False, True), repeat=2):
            early = [Exits(layers, x, averaged, falling) for x in margins if layers > 1]
            yield [Exits(layers, None, averaged), *early]
            if teacher and not averaged:
                last = teacher.layers, teacher.head
                yield [Exits(layers, x, averaged, falling, *last) for x in margins]
