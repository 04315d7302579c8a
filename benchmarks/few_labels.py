"""Accuracy from few labels. The same command resumes, and skips what is done."""

import argparse
import functools
import os
import statistics
from pathlib import Path

import pandas as pd

from benchmarks import data_sets
from benchmarks.accuracy import interval, metrics_of
from benchmarks.processes import measure, print_table
from bert_tf import api
from bert_tf.options.train import PRESETS

ROUND = 50


def fewclue(given: argparse.Namespace) -> None:
    rows = []
    for name in given.names:
        source, found, seconds = f"{given.data}/fewclue/{name}", [], []
        more = [f"--unlabelled_file={source}/unlabeled.json"] * bool(given.unlabelled)
        for split in given.splits:
            records = f"{given.folder}/{name}_{split}"
            if not os.path.exists(f"{records}/dataset.json"):
                api.prepare(
                    f"{source}/train_{split}.json",
                    records,
                    dev_file=f"{source}/dev_{split}.json",
                    test_file=f"{source}/test_public.json",
                    label_map=f"{source}/label_map.json",
                )
            run = f"{records}_{given.unlabelled or 'default'}"
            if not (timing := Path(f"{run}.seconds")).exists():
                train = measure("bert_tf.train", "--data_dir", records, "--output_dir", run, *more)
                timing.write_text(str(train.seconds))
            if given.unlabelled == "once" and split == given.splits[0]:
                more = [f"--init_checkpoint={run}/pretrained"]
            found.append(metrics_of(run, "evaluation"))
            seconds.append(float(timing.read_text()))
        scores = [each["accuracy"] for each in found]
        deviation = f" ± {statistics.stdev(scores):.3f}" if scores[1:] else ""
        error = statistics.mean(each["calibration"]["expected_calibration_error"] for each in found)
        each = ", ".join(f"{score:.3f}" for score in scores)
        rows.append(
            (
                name,
                f"{statistics.mean(scores):.3f}{deviation}",
                each,
                f"{error:.3f}",
                f"{max(seconds):.0f}",
            )
        )
    print_table(["", "test accuracy", "each split", "calibration error", "most seconds"], rows)


def suggesting(given: argparse.Namespace) -> None:
    """THUCNews, from 50 random rows. The file's own labels stand in for the person."""
    whole, rows = data_sets.records("thucnews", given.data, given.folder), []
    pool, test = (data_sets.read_labelled(whole, split) for split in ("train", "test"))
    names = dict(enumerate("财经 房产 股票 教育 科技 社会 时政 体育 游戏 娱乐".split()))  # noqa: SIM905

    def trained(labelled: pd.DataFrame, name: str) -> str:
        folder = f"{given.folder}/suggest_{name}_{len(labelled)}"
        records = api.prepare(labelled, folder, test_file=test, dev_fraction=0, label_map=names)
        return api.train(records, f"{folder}_run").folder

    for seed in given.seeds:
        order = pool.sample(frac=1, random_state=seed)
        labelled = order[:ROUND]
        while len(labelled) < given.suggested:
            run, texts = trained(labelled, f"chosen_{seed}"), order[["text"]]
            chosen = api.suggest(texts, model=run, count=ROUND, pool_size=given.pool_size)
            labelled = pd.concat([labelled, order[order["text"].isin(chosen["text"])]])
        runs = trained(labelled, f"chosen_{seed}"), trained(order[: given.random], f"random_{seed}")
        rows.append((seed, *(f"{metrics_of(run, 'evaluation')['accuracy']:.3f}" for run in runs)))
    print_table(["seed", f"{given.suggested} suggested", f"{given.random} random"], rows)


def many_rows(given: argparse.Namespace) -> None:
    """What pre-training and label words do where labels are plenty: ECISA's dev score."""
    records = data_sets.records("ecisa", given.data, given.folder)
    train, dev = (f"{given.data}/ecisa/{split}.csv" for split in ("train", "dev"))
    adapted = api.pretrain(train, f"{records}_pretrained", data_dir=records)
    if not os.path.exists(f"{records}_named/dataset.json"):
        names = {"neutral": "中性", "positive": "积极", "negative": "消极"}
        api.prepare(train, f"{records}_named", dev_file=dev, test_fraction=0, label_map=names)
    fit, stem = functools.partial(api.train, preset=given.preset), f"{records}_{given.preset}"
    runs = {
        "the dense head": fit(records, f"{stem}_42"),
        "after pretrain": fit(records, f"{stem}_pretrained", init_checkpoint=adapted),
        "label words": fit(f"{records}_named", f"{stem}_words", head="label_words"),
    }
    scores = {name: metrics_of(run.folder, "dev", split="dev") for name, run in runs.items()}
    print_table(["", "dev macro-F1"], [(k, interval(x, "macro_f1")) for k, x in scores.items()])
    print(f"Held-out masked-LM loss: {adapted.loss_before:.2f}, then {adapted.loss_after:.2f}.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public data sets")
    parser.add_argument("folder", help="keeps the records and runs")
    jobs = parser.add_subparsers(required=True)
    (job := jobs.add_parser("fewclue")).set_defaults(job=fewclue)
    job.add_argument("--names", nargs="+", default=["eprstmt", "tnews"])
    job.add_argument("--splits", nargs="+", type=int, default=range(5))
    job.add_argument(
        "--unlabelled",
        choices=("each", "once"),
        help="pre-train for each split, or start them all from the first one's pre-training",
    )
    (job := jobs.add_parser("suggest")).set_defaults(job=suggesting)
    job.add_argument("--seeds", nargs="+", type=int, default=range(3))
    job.add_argument("--suggested", type=int, default=300)
    job.add_argument("--random", type=int, default=450)
    job.add_argument("--pool_size", type=int, default=20_000)
    (job := jobs.add_parser("ecisa")).set_defaults(job=many_rows)
    job.add_argument("--preset", choices=PRESETS, default="fast")
    given = parser.parse_args()
    given.job(given)


if __name__ == "__main__":
    main()
