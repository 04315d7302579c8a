"""A scikit-learn estimator over `bert_tf.api`."""

import os
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from sklearn.base import BaseEstimator, ClassifierMixin
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_consistent_length, check_is_fitted, column_or_1d

from bert_tf import api
from bert_tf.data.labels import is_missing
from bert_tf.errors import UsageError
from bert_tf.inference.predictor import Predictor


class TextClassifier(ClassifierMixin, BaseEstimator):
    """One class for each text. `X` is texts, or a table of one column, or of two for pairs.

    The parameters are flags of `prepare` and `train`, and None leaves one to its default.
    `train_options` holds any others of `train`. The fitted model is in memory, and in a pickle.
    """

    def __init__(
        self,
        *,
        init_checkpoint: str | os.PathLike[str] | None = None,
        max_seq_length: int = 128,
        clean: str = "basic",
        dev_fraction: float | None = None,
        preset: str | None = None,
        head: str | None = None,
        learning_rate: float | None = None,
        num_train_epochs: float | None = None,
        train_batch_size: int | None = None,
        precision: str = "auto",
        seed: int = 42,
        train_options: Mapping[str, Any] | None = None,
    ) -> None:
        self.init_checkpoint, self.max_seq_length = init_checkpoint, max_seq_length
        self.clean, self.dev_fraction = clean, dev_fraction
        self.preset, self.head = preset, head
        self.learning_rate, self.num_train_epochs = learning_rate, num_train_epochs
        self.train_batch_size, self.precision = train_batch_size, precision
        self.seed, self.train_options = seed, train_options

    def fit(self, X: Any, y: Any) -> Self:
        texts, y = _as_table(X), column_or_1d(y, warn=True)
        check_consistent_length(texts, y)
        check_classification_targets(y)
        classes, ids = np.unique(y, return_inverse=True)
        names = _names(classes)
        training = self.get_params(deep=False)
        more = training.pop("train_options") or {}
        preparing = {x: training.pop(x) for x in ("max_seq_length", "clean", "dev_fraction")}
        with tempfile.TemporaryDirectory() as folder:
            records = api.prepare(
                texts.assign(label=ids),  # Else the class NA would be a missing label.
                Path(folder, "records"),
                **preparing,
                text_column="text",
                text_b_column="text_b" if "text_b" in texts else None,
                label_column="label",
                problem_type="single_label",
                label_map={str(number): name for number, name in enumerate(names)},
                labels=names,
                test_fraction=0,
                init_checkpoint=self.init_checkpoint,
                seed=self.seed,
            )
            run = Path(api.train(records, Path(folder, "run"), **training | dict(more)))
            self.run_files_ = {x.name: x.read_bytes() for x in run.iterdir() if x.is_file()}
        self.classes_, self.class_shares_ = classes, np.bincount(ids) / len(ids)
        self._predictor: Predictor | None = None
        return self

    def predict_proba(self, X: Any) -> np.ndarray:
        """In the order of `classes_`. A row without text gets the classes' shares in training."""
        check_is_fitted(self)
        if self._predictor is None:
            with tempfile.TemporaryDirectory() as folder:
                self._predictor = api.load(self.save(folder))
        found = self._predictor.probabilities(*(column for _, column in _as_table(X).items()))
        # As float64, the rows would not sum to 1 within the rounding that scikit-learn allows.
        return np.where(np.isnan(found), self.class_shares_, found).astype(found.dtype)

    def predict(self, X: Any) -> np.ndarray:
        best = self.predict_proba(X).argmax(axis=1)
        return self.classes_[best]

    def save(self, folder: str | os.PathLike[str]) -> Path:
        """Writes the fitted model into an empty folder as a run, for `export` and the rest."""
        check_is_fitted(self)
        (path := Path(folder)).mkdir(parents=True, exist_ok=True)
        if any(path.iterdir()):
            raise UsageError(f"{path} is not empty. Choose another folder.")
        for name, content in self.run_files_.items():
            (path / name).write_bytes(content)
        return path

    def __getstate__(self) -> dict[str, Any]:
        return super().__getstate__() | {"_predictor": None}

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.string = tags.input_tags.one_d_array = True
        return tags


def _as_table(X: Any) -> pd.DataFrame:
    values = np.asarray(X, object)
    if values.ndim == 1:
        values = values[:, None]
    if values.ndim != 2 or values.shape[1] not in (1, 2):
        raise UsageError("X should be a list of texts, or a table of one or two columns of them.")
    return pd.DataFrame(values, columns=["text", "text_b"][: values.shape[1]])


def _names(classes: np.ndarray) -> list[str]:
    """The classes' own, for label words, unless they would be read as something else."""
    names = [str(each) for each in classes]
    is_plain = all(name.lstrip("-").replace("_", "").isalnum() for name in names)
    is_plain &= not any(map(is_missing, names))
    if is_plain and len({name.casefold() for name in names}) == len(names):
        return names
    return [f"class_{number}" for number in range(len(names))]
