"""Scores a table of any size in constant memory, keeping its rows and columns."""

import collections
import contextlib
import dataclasses
from collections.abc import Iterator

import pandas as pd

from bert_tf.data.rows import open_columns, text_problems
from bert_tf.data.task import Task
from bert_tf.errors import UsageError
from bert_tf.options.using import PredictOptions
from bert_tf.progress import Progress
from bert_tf.serving.journal import journaled
from bert_tf.serving.outputs import Write, check_output, table_writer
from bert_tf.serving.predictor import Predictor
from bert_tf.tables.columns import Columns
from bert_tf.tables.table import Table

BLOCK_ROWS = 1000  # What an interruption can lose: some ten seconds of BERT-base on two cores.


@dataclasses.dataclass(frozen=True)
class Scored:
    rows: int
    label_counts: dict[str, int]
    needs_review: int


def score_table(
    predictor: Predictor, options: PredictOptions, progress: Progress, write: Write | None = None
) -> Scored:
    """Chunks go to `write` if it is given, else to --output, else to standard output."""
    if options.output:
        check_output(options.output, options.file)
    if options.text is not None:
        return _score_text(predictor, options, write)
    task = predictor.task
    table, columns = _open(task, options, progress)
    # A first pass is cheap beside scoring, and finds a damaged file now instead of hours in.
    total = sum(map(len, table.chunks()))
    labels: collections.Counter[str] = collections.Counter()
    needs_review = 0
    with contextlib.ExitStack() as stack:
        score = (
            stack.enter_context(journaled(predictor, options.output)) if options.output else None
        )
        write = write or stack.enter_context(table_writer(options.output))
        advance = stack.enter_context(progress.bar("Scoring", total, "rows"))
        for cells, segments in text_blocks(table, columns, progress):
            probabilities = score(segments) if score else predictor.probabilities(*segments)
            answers = predictor.answers(probabilities, options.min_confidence)
            write(_beside(cells, answers))
            labels.update(answers["predicted_label"].dropna())
            needs_review += int(answers.get("needs_review", pd.Series()).sum())
            advance(len(cells), "")
    return Scored(total, {label: labels[label] for label in task.labels}, needs_review)


def score_in_memory(
    predictor: Predictor, options: PredictOptions, progress: Progress
) -> pd.DataFrame:
    frame, task = options.file, predictor.task
    if not isinstance(frame, pd.DataFrame):
        chunks: list[pd.DataFrame] = []
        score_table(predictor, options, progress, chunks.append)
        return pd.concat(chunks, ignore_index=True)
    # A DataFrame keeps its index, its types and even its blank rows, which a file's reader skips.
    table, columns = _open(task, options, progress)
    names = filter(None, (columns.text, columns.text_b))
    texts = [frame.iloc[:, table.column_names.index(name)] for name in names]
    with progress.bar("Scoring", len(frame), "rows") as advance:
        probabilities = predictor.probabilities(*texts, advance=advance)
    answers = predictor.answers(probabilities, options.min_confidence)
    return _beside(frame.reset_index(drop=True), answers).set_axis(frame.index)


def _open(task: Task, options: PredictOptions, progress: Progress) -> tuple[Table, Columns]:
    if options.text_b_column and not task.text.pair:
        raise UsageError("This model was trained on single texts. Leave out --text_b_column.")
    return open_columns(
        options.file, options, progress, need_label=False, pair=task.text.pair, prefer=task.columns
    )


def text_blocks(
    table: Table, columns: Columns, progress: Progress
) -> Iterator[tuple[pd.DataFrame, list[list[str]]]]:
    """Blocks of rows with their texts, which are blank for rows that cannot be read."""
    skipped: dict[str, list[int]] = {}  # Reason -> count and first line.
    for rows in table.chunks():
        reasons = text_problems(rows, columns)
        for row, reason in reasons[reasons != ""].items():
            skipped.setdefault(reason, [0, rows.lines[row]])[0] += 1
        names = filter(None, (columns.text, columns.text_b))
        texts = [rows.cells[name].mask(reasons != "", "").tolist() for name in names]
        for start in range(0, len(rows), BLOCK_ROWS):
            block = slice(start, start + BLOCK_ROWS)
            yield rows.cells[block].reset_index(drop=True), [part[block] for part in texts]
    for reason, (count, line) in list(skipped.items())[:10]:
        progress.warn(f"{count:,} rows have no answer ({reason}). The first is line {line}.")


def _score_text(predictor: Predictor, options: PredictOptions, write: Write | None) -> Scored:
    answers = predictor.predict(str(options.text), options.text_b, options.min_confidence)
    given = {"text": options.text, "text_b": options.text_b}
    texts = {
        name: [x.encode(errors="ignore").decode()] for name, x in given.items() if x is not None
    }
    with contextlib.nullcontext(write) if write else table_writer(options.output) as send:
        send(_beside(pd.DataFrame(texts), answers))
    review = int(answers.get("needs_review", pd.Series()).sum())
    return Scored(1, {answers["predicted_label"][0]: 1}, review)


def _beside(cells: pd.DataFrame, answers: pd.DataFrame) -> pd.DataFrame:
    """A file that was scored before keeps its earlier answers, under other names."""
    if taken := cells.columns.intersection(answers.columns).tolist():
        prefix = "input_"
        while any(prefix + name in cells.columns for name in taken):
            prefix += "input_"
        cells = cells.rename(columns={name: prefix + name for name in taken})
    return pd.concat([cells, answers], axis=1)
