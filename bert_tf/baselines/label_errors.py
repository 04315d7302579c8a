"""Ranks rows whose label is probably wrong, by the word of models that never saw them."""

import contextlib

import numpy as np
import pandas as pd

from bert_tf.artifacts.target import SingleLabel
from bert_tf.baselines.linear import documents, fit_classes, fit_ngrams, sample_within
from bert_tf.data.audit import rows_to_review
from bert_tf.data.examples import chunks_by_size
from bert_tf.data.preparation import Corpus
from bert_tf.errors import UsageError
from bert_tf.inference.bulk import output_table
from bert_tf.options.audit import AuditOptions
from bert_tf.progress import Progress

FOLDS = 5

_LONGEST_NGRAM = 2
_STRENGTH = 3.0  # C. Weak enough that the model does not learn the wrong labels too.
# A fold's model learns from a sample: its time grows with characters times classes.
_TRAINING_CHARACTERS, _TRAINING_WORK = 4_000_000, 150_000_000
_CHUNK_CHARACTERS = 500_000


def report_suspects(
    corpus: Corpus, options: AuditOptions, progress: Progress
) -> pd.DataFrame | None:
    """Finds them, if the labels are classes, and writes any --output."""
    rows, target = corpus.all_rows(), corpus.task.target
    if options.find_label_errors and not isinstance(target, SingleLabel):
        raise UsageError(
            f"--find_label_errors is for one class a text, and these labels are "
            f"{target.problem_type}. Leave it out, or audit one column of classes at a time."
        )
    with contextlib.ExitStack() as stack:
        if options.output:  # Before the long work.
            inputs = [options.file, options.dev_file, options.test_file]
            write = stack.enter_context(output_table(options.output, options.plain_csv, inputs))
        suspects = None
        if isinstance(target, SingleLabel):
            suspects = find_suspects(rows, options.seed, progress)
        if options.output:
            write(rows_to_review(rows, target, suspects))
    return None if suspects is None else suspects.reset_index(drop=True)


def find_suspects(rows: pd.DataFrame, seed: int, progress: Progress) -> pd.DataFrame:
    """Most suspect first. `score` is the suggested label's probability less the given one's.

    The index is that of `rows`.
    """
    label_ids, labels = pd.factorize(rows["label"], sort=True)
    texts, classes = documents(rows), len(labels)
    folds = _folds(rows["text_hash"].to_numpy(), label_ids, seed)
    budget = min(_TRAINING_CHARACTERS, _TRAINING_WORK // classes)
    suggested, scores = label_ids.copy(), np.zeros(len(rows))
    unjudged = 0
    with progress.bar("Checking labels", len(rows), "rows") as advance:
        ngrams = fit_ngrams(texts, _LONGEST_NGRAM, classes, seed)
        for fold in np.unique(folds):
            held, train = np.flatnonzero(folds == fold), np.flatnonzero(folds != fold)
            if len(train):
                train = train[sample_within(texts.iloc[train], budget, seed + fold)]
            known = np.unique(label_ids[train])
            # A model that never saw a label would call every row of it wrong.
            judged = held[np.isin(label_ids[held], known) & (len(known) > 1)]
            unjudged += len(held) - len(judged)
            advance(len(held) - len(judged), "")
            if not len(judged):
                continue
            features = ngrams.transform(texts.iloc[train])
            # Balanced, or the rows of small classes would fill the list.
            model = fit_classes(features, label_ids[train], classes, _STRENGTH, "balanced")
            sizes = texts.iloc[judged].str.len().to_numpy() + classes // 4
            for chunk in chunks_by_size(sizes, _CHUNK_CHARACTERS):
                places = judged[chunk]
                probabilities = model(ngrams.transform(texts.iloc[places]))
                given = probabilities[np.arange(len(places)), label_ids[places]]
                suggested[places] = probabilities.argmax(axis=1)
                scores[places] = probabilities.max(axis=1) - given
                advance(len(places), "")
    if unjudged:
        progress.warn(f"{unjudged:,} rows were not checked: their labels have too few other texts.")
    columns = [name for name in ("file", "line", "text", "text_b", "label") if name in rows]
    found = rows[columns].assign(suggested_label=labels[suggested].array, score=scores)[scores > 0]
    return found.sort_values("score", ascending=False, kind="stable")


def _folds(text_hashes: np.ndarray, label_ids: np.ndarray, seed: int) -> np.ndarray:
    """Each label's distinct texts are dealt out in turn, so that even two reach two folds."""
    _, firsts, groups = np.unique(text_hashes, return_index=True, return_inverse=True)
    order = np.lexsort((np.random.default_rng(seed).random(len(firsts)), label_ids[firsts]))
    return (np.argsort(order) % FOLDS)[groups]
