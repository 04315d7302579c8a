"""Does BERT pay on this data? Cheaper models and trained runs, scored on one split."""

import dataclasses
import functools
import os
from collections.abc import Callable

import numpy as np
import pandas as pd

from bert_tf.analysis.answers import timed
from bert_tf.artifacts.target import SingleLabel
from bert_tf.baselines import models
from bert_tf.baselines.lstm import word_cutter
from bert_tf.baselines.models import Model, TrainingRows
from bert_tf.data.dataset import Dataset, open_dataset
from bert_tf.data.test_set import answerable
from bert_tf.errors import UsageError
from bert_tf.inference.loading import load_predictor
from bert_tf.options.baseline import BaselineOptions
from bert_tf.pretrained.sources import find_pretrained
from bert_tf.progress import Progress


@dataclasses.dataclass(frozen=True, repr=False)
class Baselines:
    table: pd.DataFrame  # `model`, the target's scores such as `macro_f1`, `texts_per_second`
    split: str
    rows: int
    voters: tuple[str, ...]  # Of the row `vote`, if there is one.
    on_other_records: tuple[str, ...]  # Runs that may have trained on the scored rows.

    def __repr__(self) -> str:
        scores = self.table.set_index("model").iloc[:, -2].round(4)
        return f"Baselines({self.rows:,} {self.split} rows, {scores.name}={scores.to_dict()})"


def score_baselines(options: BaselineOptions, progress: Progress) -> Baselines:
    dataset = open_dataset(options.data_dir)
    split = options.split or dataset.held_out
    train, dev, rows = (_rows(dataset, name, progress) for name in ("train", "dev", split))
    if split == "dev":
        progress.warn("Dev also chooses each model's settings, so these scores flatter them.")
    data = TrainingRows(dataset.task, train, dev, options.seed)
    fitters = _fitters(dataset, data, options, progress)

    target = dataset.task.target
    if "lstm" in options.models and "lstm" not in fitters:
        refusal = f"The lstm baseline is for one class a text, not for {target.problem_type}."
        if options.names == ("lstm",):
            raise UsageError(refusal)
        progress.warn(f"{refusal} It is left out.")
    names = [*(name for name in options.models if name in fitters), *(options.runs or ())]
    results, on_other_records = {}, []
    decoders = {}  # A run on tags has thresholds of its own.
    for name in options.runs or ():  # First, so that a wrong path costs no fitting.
        progress.note(f"Scoring {name}")
        predictor = load_predictor(os.path.expanduser(name), "auto", progress)
        model = models.trained(predictor, name, dataset.task)
        if predictor.model.metadata.data_sha256.get("train") != dataset.sha256["train"]:
            on_other_records.append(name)
            progress.warn(
                f"{name} was not trained on {dataset.folder}. Unless its records were split the "
                f"same way, it has seen some of the {split} rows, and its score is too high."
            )
        results[name], decoders[name] = timed(model, rows), predictor.task.target
        del predictor, model  # One BERT in memory at a time.
    for name in filter(fitters.__contains__, options.models):
        progress.note(f"Fitting {name}")
        results[name] = timed(fitters[name](), rows)

    scored = [(name, *results[name]) for name in names]
    voters = tuple(name for name in options.voters if name in names)
    if voters := voters if len(voters) > 1 else ():
        outputs, rates = zip(*(results[name] for name in voters), strict=True)
        scored.append(("vote", np.mean(outputs, axis=0), 1 / sum(1 / rate for rate in rates)))
    labels = data.label_ids(rows)
    table = pd.DataFrame(
        {
            "model": name,
            **target.answer_scores(decoders.get(name, target).decode(outputs)[0], labels),
            "texts_per_second": rate,
        }
        for name, outputs, rate in scored
    )
    return Baselines(table, split, len(rows), voters, tuple(on_other_records))


def _rows(dataset: Dataset, split: str, progress: Progress) -> pd.DataFrame:
    if (
        rows := dataset.read_rows(
            split,
            [*dataset.task.text_names, *(x.target.row_column for x in dataset.task.target.parts)],
        )
    ) is None:
        raise UsageError(
            f"{dataset.folder} has no {split} rows. Make the records again with a {split} split."
        )
    return answerable(rows, dataset.task.text, progress)


def _fitters(
    dataset: Dataset, data: TrainingRows, options: BaselineOptions, progress: Progress
) -> dict[str, Callable[[], Model]]:
    """Opens what the chosen models need, so that a mistake shows before any is fitted."""
    fitters: dict[str, Callable[[], Model]] = {
        "majority": functools.partial(models.majority, data),
        "tfidf": functools.partial(models.tfidf, data, progress),
    }
    if "lstm" in options.models and isinstance(dataset.task.target, SingleLabel):
        cut = word_cutter(options.stopwords)
        fitters["lstm"] = functools.partial(models.lstm, data, cut, progress)
    if "frozen_bert" in options.models:
        pretrained = find_pretrained(options.init_checkpoint or dataset.init_checkpoint)
        if pretrained.vocabulary != dataset.task.text.vocabulary:
            raise UsageError(
                f"{dataset.folder} was made with another vocabulary than that of "
                f"{pretrained.name}. Give --init_checkpoint a model with the records' vocabulary."
            )
        pretrained.check_length(dataset.task.text.max_seq_length)
        fitters["frozen_bert"] = functools.partial(models.frozen_bert, data, pretrained, progress)
    return fitters
