"""A student, measured beside its teacher."""

import dataclasses
import functools

import numpy as np
import pandas as pd

from bert_tf.analysis.answers import Answers, timed
from bert_tf.data.test_set import answerable
from bert_tf.exporting.tensorflow_backends import keras_backend
from bert_tf.inference.predictor import Predictor
from bert_tf.progress import Progress
from bert_tf.training.devices import usable_precision
from bert_tf.training.run import Run
from bert_tf.training.tasks.distill import Taught

_TIMED_ROWS = 500


@dataclasses.dataclass(frozen=True, repr=False)
class Distilled:
    run: Run
    # Rows `teacher` and `student`: `layers`, `texts_per_second`, and the target's scores on dev,
    # such as `dev_macro_f1` and `dev_accuracy`.
    table: pd.DataFrame
    agreement: float  # The share of dev on which the two give one answer. NaN for numbers.

    def __repr__(self) -> str:
        name = f"dev_{self.run.task.target.selection_score}"
        teacher, student = self.table[name]
        return f"Distilled({self.run.folder!r}, {name}={student:.4f}, teacher's={teacher:.4f})"

    def __fspath__(self) -> str:
        return self.run.folder


def measure_student(taught: Taught, progress: Progress) -> Distilled:
    teacher, student, dataset, teacher_logits = taught
    dev = answerable(dataset.read_rows("dev"), student.task.text, progress)
    sample = dev.sample(min(len(dev), _TIMED_ROWS), random_state=0)
    # The same for both, so that the layers are all that differs.
    precision = usable_precision("auto", student.metadata.precision)
    rows, predicted, target = {}, [], student.task.target
    for name, run in (("teacher", teacher), ("student", student)):
        predictor = Predictor(run, keras_backend(run, precision))
        answer = functools.partial(Answers.of, predictor, progress=progress)
        _, rate = timed(answer, sample)
        own = run.task.target
        answers = (
            answer(dev).predicted if run is student else own.decode(own.activate(teacher_logits))[0]
        )
        predicted.append(answers)
        scores = target.answer_scores(answers, target.encode(dev))
        rows[name] = {"layers": run.answering_config.num_hidden_layers, "texts_per_second": rate}
        rows[name] |= {f"dev_{key}": value for key, value in reversed(scores.items())}
    agreement = target.is_right(*predicted).mean() if target.has_confidence else np.nan
    return Distilled(student, pd.DataFrame.from_dict(rows, orient="index"), float(agreement))
