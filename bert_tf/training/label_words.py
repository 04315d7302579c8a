"""Fits a label-words head: from the embeddings of the labels' names, and then to the rows.

A logistic regression on the head's features takes one forward pass, serves labels that are not
words, and can be cross-validated for next to nothing. That stands in for a dev split.
"""

import contextlib
import dataclasses
from collections.abc import Iterator

import numpy as np
from scipy import optimize, special

from bert_tf.data.examples import Examples
from bert_tf.data.sampler import sequential_sampler
from bert_tf.metrics.calibration import fit_temperature
from bert_tf.metrics.intervals import wilson_interval
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.options.train import TrainOptions
from bert_tf.progress import Progress
from bert_tf.text.templates import is_chinese, label_tokens
from bert_tf.training.devices import Devices
from bert_tf.training.evaluator import Evaluator
from bert_tf.training.run import Run

_MOST_ROWS = 1000
_FOLDS = 10
_PULL = 0.3  # Toward the starting weights, for features of unit mean square.
_TRUST_IN_WORDS = 0.6  # The language model is surer of its words than it is right.
_SHARPENING = 1.2  # How much larger fine-tuning makes the logits than their accuracy warrants.


class LabelWords:
    """Made while the model has its initial weights.

    `is_kept` marks the labels whose weights are from an earlier run, and stay the start.
    """

    def __init__(
        self,
        run: Run,
        model: BertClassifier,
        train: Examples,
        is_kept: np.ndarray,
        options: TrainOptions,
        devices: Devices,
        progress: Progress,
    ) -> None:
        assert model.head
        self._model, self._progress, self._has_kept = model, progress, is_kept.any()
        rows = np.sort(np.random.default_rng(options.seed).permutation(len(train))[:_MOST_ROWS])
        self._sample = train.take(rows)
        self._features = Evaluator(
            lambda inputs: model.features(inputs)[0],
            model.head.size,
            sequential_sampler(self._sample),
            options.eval_batch_size,
            devices,
        ).outputs
        words, kept = _word_weights(run, model, self._sample, progress), model.logits.kernel.numpy()
        self._start = np.where(is_kept, kept, words)
        self._anchor = np.where(is_kept, kept, _TRUST_IN_WORDS * words)
        self._averages = options.preset == "few"
        self._initial = [x.numpy() for x in model.trainable_weights] if self._averages else []

    def begin(self, run: Run) -> Run:
        """Sets the head to fine-tune from. Gives the run what cross-validation finds."""
        features, labels = self._features(), self._sample.labels
        # A head that fits the rows already leaves fine-tuning only their noise to learn.
        if self._start.any(axis=0).all():
            prior = _log_prior(labels, self._start.shape[1])
            self._set_head(self._start, prior - features.mean(axis=0) @ self._start)
        else:
            self._set_head(*fit_probe(features, labels, self._anchor))
        if not self._averages:
            return run

        texts = np.unique(self._sample.padded()["input_ids"], axis=0, return_inverse=True)[1]
        logits = cross_validated(features, labels, self._anchor, texts)
        temperature = max(fit_temperature(logits, labels), 1) * _SHARPENING
        run = run.with_target(dataclasses.replace(run.task.target, temperature=temperature))
        if self._has_kept:  # That encoder may have been trained on these very rows.
            return run
        accuracy = float((logits.argmax(axis=1) == labels).mean())
        low, high = wilson_interval(accuracy, len(labels)).tolist()
        self._progress.note(
            f"Before fine-tuning, the cross-validated accuracy is {accuracy:.2f} (95% interval: "
            f"{low:.2f} to {high:.2f}), on texts like these rows. Rows from `suggest` are harder "
            "than most, and lower it."
        )
        return run.updated(cross_validation={"accuracy": accuracy, "low": low, "high": high})

    @contextlib.contextmanager
    def averaged(self) -> Iterator[None]:
        """The model as it is scored and kept: halfway back to its start, with the head refitted.

        That undoes some of the overfitting to few rows. Training goes on from where it was.
        """
        if not self._averages:
            yield
            return
        variables = self._model.trainable_weights
        trained = [variable.numpy() for variable in variables]
        for variable, now, initial in zip(variables, trained, self._initial, strict=True):
            variable.assign((now + initial) / 2)
        features = np.nan_to_num(self._features())  # The scoring reports a run that has diverged.
        self._set_head(*fit_probe(features, self._sample.labels, self._anchor))
        yield
        for variable, now in zip(variables, trained, strict=True):
            variable.assign(now)

    def _set_head(self, kernel: np.ndarray, bias: np.ndarray) -> None:
        self._model.logits.kernel.assign(kernel)
        self._model.logits.bias.assign(bias)


def fit_probe(
    features: np.ndarray, labels: np.ndarray, start: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Logistic regression that is pulled toward `start`, [size, classes], and not toward zero.

    Centring the features takes out each word's mean logit, which says only how common it is.
    """
    mean, classes = features.mean(axis=0), start.shape[1]
    centred = (features - mean).astype(np.float64)
    scale = np.sqrt(np.square(centred).sum(axis=1).mean()) or 1.0
    inputs = np.pad(centred / scale, [(0, 0), (0, 1)], constant_values=0.3)
    wanted = np.eye(classes)[labels]
    prior = _log_prior(labels, classes)
    offsets = centred @ start + prior

    def loss(flat: np.ndarray) -> tuple[float, np.ndarray]:
        change = flat.reshape(-1, classes)
        logs = special.log_softmax(offsets + inputs @ change, axis=1)
        gradient = inputs.T @ (np.exp(logs) - wanted) + _PULL * change
        return _PULL / 2 * flat @ flat - (wanted * logs).sum(), gradient.ravel()

    zeros = np.zeros(inputs.shape[1] * classes)
    found = optimize.minimize(loss, zeros, jac=True, method="L-BFGS-B", options={"ftol": 1e-6})
    change = found.x.reshape(-1, classes)
    kernel = start + change[:-1] / scale
    bias = prior + 0.3 * change[-1] - mean @ kernel
    return kernel.astype(np.float32), bias.astype(np.float32)


def _log_prior(labels: np.ndarray, classes: int) -> np.ndarray:
    return np.log(np.bincount(labels, minlength=classes) + 0.5)


def cross_validated(
    features: np.ndarray, labels: np.ndarray, start: np.ndarray, groups: np.ndarray
) -> np.ndarray:
    """Each row's logits from a probe that saw no row of its group."""
    _, firsts = np.unique(groups, return_index=True)
    folds = (np.argsort(np.argsort(labels[firsts], kind="stable")) % _FOLDS)[groups]
    logits = np.zeros((len(labels), start.shape[1]))
    for fold in np.unique(folds) if folds.any() else ():
        kernel, bias = fit_probe(features[folds != fold], labels[folds != fold], start)
        logits[folds == fold] = features[folds == fold] @ kernel + bias
    return logits


def _word_weights(
    run: Run, model: BertClassifier, train: Examples, progress: Progress
) -> np.ndarray:
    """[hidden, classes]. A name of any length is the mean of its tokens."""
    settings, labels = run.task.text, run.task.labels
    template, shown = settings.template.pattern, ", ".join(labels[:6]) + ", …" * (len(labels) > 6)
    tokens = label_tokens(labels, settings, is_chinese(train.input_ids, settings.vocabulary))
    if tokens is None:
        progress.note(
            f"Reading the texts as {template}. The labels ({shown}) are not words of their "
            "language. Naming them with prepare's --label_map, as in 0=差评,1=好评, does better."
        )
        return np.zeros(model.logits.kernel.shape, np.float32)
    progress.note(f"Reading the texts as {template}, with the label words {shown}.")
    table = model.encoder.embeddings.words.numpy()
    vectors = np.stack([table[ids].mean(axis=0) for ids in tokens], axis=1)
    vectors -= vectors.mean(axis=1, keepdims=True)
    norms = np.linalg.norm(vectors, axis=0)  # A long name's mean is short, and would lose.
    return vectors * norms.mean() / np.maximum(norms, 1e-6)
