"""Flips some labels of a file, and counts the flipped rows among the top suspects.

python -m benchmarks.label_errors DATA/waimai_10k.csv
"""

import argparse
import time

import numpy as np
import pandas as pd
from tabulate import tabulate

from bert_tf.data.rows import read_labelled
from bert_tf.options.audit import AuditOptions
from bert_tf.progress import Progress
from bert_tf.startup import start_tensorflow


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("file", help="a labelled table")
    parser.add_argument("--share", type=float, default=0.05, help="of labels to flip")
    parser.add_argument("--top", type=int, default=300)
    parser.add_argument("--seed", type=int, default=42)
    flags = parser.parse_args()
    labelled = read_labelled(AuditOptions(file=flags.file), Progress())
    start_tensorflow()
    from bert_tf.baselines.label_errors import find_suspects

    rows, labels = labelled.files["train"].kept(), pd.Index(labelled.target.labels)
    random = np.random.default_rng(flags.seed)
    flipped = random.choice(len(rows), round(flags.share * len(rows)), replace=False)
    label_ids = labels.get_indexer(rows["label"])
    label_ids[flipped] += random.integers(1, len(labels), len(flipped))
    texts = rows.filter(["text", "text_b"])
    rows = rows.assign(
        label=labels[label_ids % len(labels)],
        text_hash=pd.util.hash_pandas_object(texts, index=False),
        file=flags.file,
    )
    started = time.perf_counter()
    top = find_suspects(rows, flags.seed, Progress()).head(flags.top)
    seconds = time.perf_counter() - started
    share = top["line"].isin(rows["line"].iloc[flipped]).mean()
    header = ["Rows", "Flipped", f"Flipped among the top {len(top)}", "Seconds"]
    print(tabulate([[len(rows), len(flipped), f"{share:.1%}", round(seconds)]], header, "github"))


if __name__ == "__main__":
    main()
