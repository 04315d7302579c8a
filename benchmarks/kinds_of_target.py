"""Tags, ratings and several columns. The same command resumes, and skips what is done."""

import argparse
import functools
import os
import statistics
from typing import Any

import pandas as pd

from benchmarks import data_sets
from benchmarks.accuracy import interval, metrics_of
from benchmarks.processes import in_rounds, measure, print_rates, print_table
from bert_tf import api
from bert_tf.options.train import PRESETS

SHOP_COLUMNS = ("cat", "label")


def prepared(given: argparse.Namespace, name: str, file: Any, **flags: Any) -> str:
    records = f"{given.folder}/{name}"
    if not os.path.exists(f"{records}/dataset.json"):
        api.prepare(file, records, **flags)
    return records


def scored(records: str, given: argparse.Namespace) -> tuple[dict, str]:
    """The metrics of a run, and its training examples a second."""
    run = f"{records}_{given.preset}_{given.seed}"
    trained = api.train(records, run, preset=given.preset, seed=given.seed, progress=api.Terminal())
    rate = statistics.median(entry["examples_per_second"] for entry in trained.record["history"])
    return metrics_of(run, given.split, split=given.split), f"{rate:.1f}"


def duee_records(given: argparse.Namespace) -> str:
    source = f"{given.data}/duee"
    return prepared(given, "duee", f"{source}/train.csv", test_file=f"{source}/test.csv")


def duee(given: argparse.Namespace) -> None:
    records = duee_records(given)
    found, _ = scored(data_sets.smaller(records, given.rows) if given.rows else records, given)
    names = ("micro_f1", "macro_f1", "exact_match")
    error = found["calibration"]["expected_calibration_error"]
    row = (given.split, *(interval(found, name) for name in names), f"{error:.3f}")
    print_table(["", *names, "calibration error"], [row])


def shopping(given: argparse.Namespace) -> None:
    """Each column alone has the very rows of both together."""
    file, columns = f"{given.data}/shopping_8k.csv", ",".join(SHOP_COLUMNS)
    both = prepared(given, "shopping", file, label_column=columns)
    train, dev, test = (f"{both}/{split}.rows.parquet" for split in ("train", "eval", "test"))
    together, rate = scored(both, given)
    rows = []
    for column in SHOP_COLUMNS:
        flags = {"dev_file": dev, "test_file": test, "label_column": f"label.{column}"}
        alone = scored(
            prepared(given, f"shopping_{column}", train, text_column="text", **flags), given
        )
        for name, (found, own_rate) in {
            "both": (together["columns"][column], rate),
            "alone": alone,
        }.items():
            scores = (interval(found, score) for score in ("accuracy", "macro_f1"))
            rows.append((column, name, *scores, own_rate))
    print_table([given.split, "", "accuracy", "macro-F1", "examples a second"], rows)


def sst5(given: argparse.Namespace) -> None:
    train, dev, test = (f"{given.data}/sst5/{split}.txt" for split in ("train", "dev", "test"))
    flags = {"dev_file": dev, "test_file": test, "init_checkpoint": "google-bert/bert-base-uncased"}
    rows = []
    for kind in ("ordinal", "single_label"):
        found, _ = scored(prepared(given, f"sst5_{kind}", train, problem_type=kind, **flags), given)
        stars, counts = list(map(int, found["labels"])), found["confusion_matrix"]
        error = sum(
            count * abs(true - answer)
            for true, row in zip(stars, counts, strict=True)
            for answer, count in zip(stars, row, strict=True)
        )
        rows.append((kind, interval(found, "accuracy"), f"{error / found['rows']:.3f}"))
    print_table([given.split, "accuracy", "mean absolute error"], rows)


def speed(given: argparse.Namespace) -> None:
    """The same DuEE texts with made-up labels: one of two classes, and two of 65 tags."""
    sample = data_sets.typical_batches(data_sets.read_rows(duee_records(given), "train"), 4)
    table = data_sets.write_table(sample, f"{given.folder}/duee_sample.csv")
    numbers = range(len(sample))
    kinds = {
        "one class": [f"t{i % 2}" for i in numbers],
        "65 tags": [f"t{i % 65}|t{(i + 1) % 65}" for i in numbers],
    }
    training, predicting = {}, {}
    for name, labels in kinds.items():
        rows = pd.DataFrame({"text": sample["text"], "label": labels})
        stem = f"duee_{name.replace(' ', '_')}"
        own = prepared(given, stem, rows, dev_fraction=0, test_fraction=0)
        run = api.train(own, f"{own}_run", preset="fast", num_train_epochs=0.1).folder
        training[name] = functools.partial(measure, "benchmarks.ours", "train", own)
        predicting[name] = functools.partial(measure, "benchmarks.ours", "predict", run, table, 128)
    print_rates("training examples a second", in_rounds(training), "one class")
    print_rates("texts predicted a second", in_rounds(predicting), "one class")


def main() -> None:
    jobs = {job.__name__: job for job in (duee, shopping, sst5, speed)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public data sets")
    parser.add_argument("folder", help="keeps the records and runs")
    parser.add_argument("job", choices=jobs)
    parser.add_argument("--preset", choices=PRESETS, default="default")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--rows", type=int, help="for duee: train on a random sample of this many")
    parser.add_argument("--split", choices=("dev", "test"), default="test")
    given = parser.parse_args()
    jobs[given.job](given)


if __name__ == "__main__":
    main()
