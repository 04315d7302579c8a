"""A student, measured beside its teacher."""

import dataclasses
import functools

import numpy as np
import pandas as pd

from bert_tf.analysis.answers import Answers, timed
from bert_tf.data.dataset import Dataset
from bert_tf.data.test_set import answerable
from bert_tf.exporting.tensorflow_backends import keras_backend
from bert_tf.inference.predictor import Predictor
from bert_tf.metrics.scores import macro_f1
from bert_tf.progress import Progress
from bert_tf.training.devices import usable_precision
from bert_tf.training.run import Run


@dataclasses.dataclass(frozen=True, repr=False)
class Distilled:
    run: Run
    # Rows `teacher` and `student`: `layers`, `texts_per_second`, `dev_macro_f1`, `dev_accuracy`.
    table: pd.DataFrame
    agreement: float  # The share of dev on which the two give one label.

    def __repr__(self) -> str:
        teacher, student = self.table["dev_macro_f1"]
        return (
            f"Distilled({self.run.folder!r}, dev_macro_f1={student:.4f}, teacher's={teacher:.4f})"
        )

    def __fspath__(self) -> str:
        return self.run.folder


def measure_student(teacher: Run, student: Run, dataset: Dataset, progress: Progress) -> Distilled:
    dev = answerable(dataset.read_rows("dev"), student.task.text, progress)
    # The same for both, so that the layers are all that differs.
    precision = usable_precision("auto", student.metadata.precision)
    rows, predicted = {}, []
    for name, run in (("teacher", teacher), ("student", student)):
        predictor = Predictor(run, keras_backend(run, precision))
        answer = functools.partial(Answers.of, predictor, progress=progress)
        answers, rate = timed(answer, dev)
        predicted.append(answers.predicted)
        rows[name] = {
            "layers": run.config.num_hidden_layers,
            "texts_per_second": rate,
            "dev_macro_f1": macro_f1(answers.label_ids, answers.predicted),
            "dev_accuracy": float(answers.right.mean()),
        }
    table = pd.DataFrame.from_dict(rows, orient="index")
    return Distilled(student, table, float(np.mean(predicted[0] == predicted[1])))
