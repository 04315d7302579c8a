"""Trains and scores rows of docs/accuracy.md. The same command resumes, and skips what is done."""

import argparse
import json
import os
from pathlib import Path

from benchmarks import data_sets
from benchmarks.processes import print_table
from bert_tf import api
from bert_tf.options.train import PRESETS


def interval(scores: dict, name: str) -> str:
    low, high = scores["intervals"][name]
    return f"{scores[name]:.3f} [{low:.3f}, {high:.3f}]"


def metrics_of(run: str, name: str, **where: str) -> dict:
    """Evaluated once, into the run's folder `name`."""
    folder = f"{run}/{name}"
    if not os.path.exists(f"{folder}/metrics.json"):
        api.evaluate(model=run, output_dir=folder, explain_mistakes=0, **where)  # type: ignore[arg-type]
    return json.loads(Path(folder, "metrics.json").read_bytes())


def score(run: str, name: str, **where: str) -> list[tuple[str, ...]]:
    metrics = metrics_of(run, name, **where)
    overlap, found = metrics["training_overlap"], {name: metrics}
    if overlap["without"]:
        found[f"{name}, less {overlap['rows']} rows seen in training"] = overlap["without"]
    return [
        (title, interval(x, "macro_f1"), interval(x, "accuracy"), f"{x['macro_recall']:.3f}")
        for title, x in found.items()
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public data sets")
    parser.add_argument("folder", help="keeps the records and runs")
    parser.add_argument("name", choices=data_sets.NAMES)
    parser.add_argument("--preset", choices=PRESETS, default="default")
    parser.add_argument("--seed", type=int, default=42)
    parser.add_argument("--rows", type=int, help="train on a random sample of this many")
    parser.add_argument("--rare", type=int, help="of those rows, this many have the rarest label")
    parser.add_argument("--dev_only", action="store_true", help="while a recipe is being chosen")
    given = parser.parse_args()
    records = data_sets.records(given.name, given.data, given.folder)
    if given.rows:
        records = data_sets.smaller(records, given.rows, given.rare)
    run = f"{records}_{given.preset}_{given.seed}"
    api.train(records, run, preset=given.preset, seed=given.seed, progress=api.Terminal())
    rows = score(run, "dev", split="dev")
    if not given.dev_only and given.name != data_sets.POOLED:
        rows += score(run, "test", split="test")
        if given.name == "ecisa":  # Another domain, with the same labels.
            rows += score(run, "weibo_covid", file=f"{given.data}/weibo_covid.csv")
    print_table([os.path.basename(run), "macro-F1", "accuracy", "macro recall"], rows)


if __name__ == "__main__":
    main()
