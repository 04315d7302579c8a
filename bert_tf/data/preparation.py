"""From labelled rows to tokenized splits, and on to a folder of records."""

import collections
import dataclasses
from collections.abc import Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor

import pandas as pd
import pyarrow

from bert_tf.artifacts import storage, writing
from bert_tf.artifacts.folders import RECORDS
from bert_tf.artifacts.target import Target
from bert_tf.artifacts.task import Task, read_vocabulary
from bert_tf.data.dataset import rows_path
from bert_tf.data.examples import Examples
from bert_tf.data.labels import Merges
from bert_tf.data.records import RECORD_FILES, write_records
from bert_tf.data.rows import LabelledFile, LabelledRows, choose_labels
from bert_tf.data.splits import linked_groups, split_rows
from bert_tf.data.tokenizing import Tokenized, tokenize, with_cleaning
from bert_tf.options.prepare import CorpusOptions
from bert_tf.pretrained.sources import find_pretrained
from bert_tf.progress import Progress
from bert_tf.tables.output import csv_bytes
from bert_tf.text.settings import TextSettings
from bert_tf.text.vocabulary import Vocabulary


@dataclasses.dataclass(frozen=True)
class Corpus:
    task: Task
    init_checkpoint: str | None
    # Each split's rows, with `text_hash`, `tokens` and `has_unknown` added, and its examples.
    splits: dict[str, tuple[pd.DataFrame, Examples]]
    rejected: pd.DataFrame
    files: dict[str, str]  # The file that each split came from.
    unknown_words: collections.Counter[str]
    repairs: dict[str, int]
    merges: Merges
    unused_labels: dict[str, int]

    def all_rows(self) -> pd.DataFrame:
        parts = (
            rows if "file" in rows else rows.assign(file=self.files[split])
            for split, (rows, _) in self.splits.items()
        )
        return pd.concat(parts, ignore_index=True)


def build_corpus(labelled: LabelledRows, options: CorpusOptions, progress: Progress) -> Corpus:
    """Empties `labelled.files`, to free each file's cells as it goes."""
    files, columns = labelled.files, labelled.files["train"].columns
    vocabulary, init_checkpoint = _find_vocabulary(options)
    settings = text_settings(vocabulary, options, pair=columns.text_b is not None)
    tokenized = {
        split: tokenize(f.usable_texts(), settings, progress) for split, f in files.items()
    }
    emptied = [
        file.set_aside_emptied(tokenized[split].examples.has_text(vocabulary.separator_id))
        for split, file in files.items()
    ]
    if any(emptied):
        labelled = choose_labels(files, labelled.fractions, options)
    target, names = labelled.target, {split: file.name for split, file in files.items()}
    rejected = pd.concat([file.rejected() for file in files.values()], ignore_index=True)
    repairs = _total(file.repairs for file in files.values())
    unused_labels = _total(file.unused_labels for file in files.values())
    merges = {
        label: dict(_total(file.merges.get(label, {}) for file in files.values()))
        for file in files.values()
        for label in file.merges
    }
    unknown_words = _total(each.unknown_words for each in tokenized.values())

    splits = {split: _kept(files.pop(split), tokenized.pop(split), target) for split in names}
    pyarrow.default_memory_pool().release_unused()
    rows, examples = splits["train"]
    groups = linked_groups(rows["text_hash"].to_numpy(), rows.get("group"))
    cuts = split_rows(target.strata(examples.labels), groups, labelled.fractions, options.seed)
    for split, numbers in cuts.items():
        # By a mask, because picking by position first copies every text into one array.
        chosen = rows.index.isin(numbers)
        splits[split] = rows[chosen].reset_index(drop=True), examples.where(chosen)
    del rows, examples
    pyarrow.default_memory_pool().release_unused()
    return Corpus(
        Task(target, settings, columns),
        init_checkpoint,
        {split: splits[split] for split in RECORD_FILES if split in splits},
        rejected,
        {split: names.get(split, names["train"]) for split in splits},
        unknown_words,
        repairs,
        merges,
        unused_labels,
    )


def _kept(
    file: LabelledFile, tokenized: Tokenized, target: Target
) -> tuple[pd.DataFrame, Examples]:
    kept = file.is_kept
    rows = file.kept().assign(
        text_hash=tokenized.text_hashes[kept],
        tokens=tokenized.full_lengths[kept],
        has_unknown=tokenized.has_unknown[kept],
    )
    return rows, tokenized.examples.where(kept).with_labels(target.encode(rows))


def _total(counts: Iterable[Mapping[str, int]]) -> collections.Counter[str]:
    return sum(map(collections.Counter, counts), collections.Counter())


def write_corpus(corpus: Corpus, folder: str, seed: int, progress: Progress) -> None:
    examples = {split: part for split, (_, part) in corpus.splits.items()}

    def write_rows(split: str) -> str:
        with writing.whole_file(rows_path(folder, split)) as file:
            corpus.splits[split][0].to_parquet(file, index=False, row_group_size=50_000)
        return examples[split].sha256

    with (
        progress.bar("Writing", sum(map(len, examples.values())), "records") as advance,
        ThreadPoolExecutor(1) as pool,  # The records' writer leaves a core idle.
    ):
        hashes = pool.map(write_rows, examples)
        for split, part in examples.items():
            path = storage.join(folder, RECORD_FILES[split])
            write_records(part, path, corpus.task.text.max_seq_length, advance)
    corpus.task.write_files(folder)
    writing.write_bytes(storage.join(folder, "rejected.csv"), csv_bytes(corpus.rejected, True))
    description = {
        **corpus.task.to_json(),
        "counts": {split: len(part) for split, part in examples.items()},
        "rejected": len(corpus.rejected),
        "examples_sha256": dict(zip(examples, hashes, strict=True)),
        "init_checkpoint": corpus.init_checkpoint,
        "seed": seed,
    }
    RECORDS.write(folder, description)


def text_settings(vocabulary: Vocabulary, options: CorpusOptions, pair: bool) -> TextSettings:
    lower_case = vocabulary.lower_case(options.do_lower_case)
    plain = TextSettings(vocabulary, lower_case, options.max_seq_length, pair, options.truncation)
    return with_cleaning(plain, options.clean)


def _find_vocabulary(options: CorpusOptions) -> tuple[Vocabulary, str | None]:
    if options.vocab_file and not options.init_checkpoint:
        return read_vocabulary(options.vocab_file), None
    pretrained = find_pretrained(options.init_checkpoint, options.vocab_file)
    pretrained.check_length(options.max_seq_length)
    return pretrained.vocabulary, pretrained.name
