"""Training beside the peers, in turn, on the same texts and cores."""

import json
from pathlib import Path

import pandas as pd

from benchmarks import data_sets
from benchmarks.processes import Measured, measure, print_rates, print_table
from benchmarks.timing import BATCH
from benchmarks.workspace import Workspace

BATCHES = {"ecisa": 8, "chnsenticorp": 3, "weibo_covid": 4}
PLAIN_EPOCHS = 3
# Forward and backward through the dense layers. Of the last layer's, [CLS] alone needs three.
FLOPS_A_TOKEN = 6 * 768**2 * (11 * 12 + 3)


def _sample(space: Workspace, name: str) -> tuple[pd.DataFrame, str]:
    """Typical batches to train on, and their file."""
    rows = data_sets.read_rows(space.records(name), "train")
    sample = data_sets.typical_batches(rows, BATCHES[name])
    return sample, data_sets.write_table(sample, f"{space.folder}/{name}_sample.csv")


def _transformers(space: Workspace, name: str, precision: str) -> Measured:
    rows = data_sets.read_rows(space.records(name), "train").nlargest(BATCH, "tokens")
    longest = data_sets.write_table(rows, f"{space.folder}/{name}_longest.csv")
    return space.peer("torch_bert", "train", _sample(space, name)[1], longest, precision)


def training(space: Workspace) -> None:
    products = [measure("benchmarks.ours", "products").result]
    precision = products[0]["precision"]
    # Padded to 128, every text costs these the same.
    garden = ("benchmarks.peers.model_garden", "train", f"{space.records('ecisa')}/train.tf_record")
    padded = {"Model Garden": measure(*garden), "keras-hub": space.peer("hub_bert", "train")}
    if precision == "bfloat16":
        padded["keras-hub, bfloat16"] = space.peer("hub_bert", "train", "mixed_bfloat16")
    flops = {}
    for name in BATCHES:
        sample, table = _sample(space, name)
        records, no_splits = table.removesuffix(".csv"), ("--dev_fraction=0", "--test_fraction=0")
        measure("bert_tf.prepare", table, "--output_dir", records, *no_splits)
        ours = measure("benchmarks.ours", "train", records)
        products.append(measure("benchmarks.ours", "products").result)
        theirs, tokens = _transformers(space, name, precision), sample["tokens"].mean()
        flops[name] = ours.rate * tokens * FLOPS_A_TOKEN
        print(f"Training on {name}, {tokens:.0f} tokens a text.\n")
        print_rates("examples a second", {"bert_tf": ours, "transformers": theirs, **padded})
    # The fastest of several tries, since a neighbour on the host can halve any one of them.
    limit = max(one["flops"] for one in products)
    shares = [(name, f"{own / 1e9:.0f}", f"{own / limit:.0%}") for name, own in flops.items()]
    alone = (f"{precision} products alone", f"{limit / 1e9:.0f}", "100%")
    print_table(["bert_tf's training", "GFLOP/s", "of the limit"], [*shares, alone])


def pretraining(space: Workspace) -> None:
    for name in BATCHES:
        _, table = _sample(space, name)
        ours = measure("benchmarks.ours", "pretrain", table)
        theirs = space.peer("torch_bert", "pretrain", table, ours.result["precision"])
        print(f"Pre-training on {name}.\n")
        print_rates("texts a second", {"bert_tf": ours, "transformers": theirs})


def fast_preset(space: Workspace) -> None:
    records = space.records("ecisa")
    run, ours = space.made("ecisa_fast", "train", "--preset=fast", "--data_dir", records)
    record = json.loads(Path(run, "run.json").read_bytes())
    count = json.loads(Path(records, "dataset.json").read_bytes())["counts"]["train"]
    theirs = PLAIN_EPOCHS * count / _transformers(space, "ecisa", record["precision"]).rate
    print(
        f"--preset fast takes {ours.seconds:.0f} s on ecisa, for a dev macro-F1 of "
        f"{record['best']['dev_macro_f1']:.4f}. {PLAIN_EPOCHS} epochs at transformers' rate take "
        f"{theirs:.0f} s: {theirs / ours.seconds:.2f}×."
    )
