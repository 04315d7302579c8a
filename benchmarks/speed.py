"""Training and predicting beside the peers, in turn, on the same texts and cores."""

import argparse
import json
import tempfile
from collections.abc import Sequence
from pathlib import Path

import pandas as pd

from benchmarks import cpu_runtime, data_sets
from benchmarks.processes import Measured, measure, print_rates, print_table
from benchmarks.timing import BATCH

# Batches to train on, and texts to predict. Nothing was tuned on the last.
SAMPLES = {"ecisa": (8, 512), "chnsenticorp": (3, 160), "weibo_covid": (4, 256)}
PLAIN_EPOCHS = 3
# Forward and backward through the dense layers. Of the last layer's, [CLS] alone needs three.
FLOPS_A_TOKEN = 6 * 768**2 * (11 * 12 + 3)


class Benchmark:
    def __init__(self, data: str, folder: str, peer_python: str) -> None:
        self.folder, self.peer_python = folder, peer_python
        self.records = {name: data_sets.records(name, data, folder) for name in SAMPLES}

    def peer(self, name: str, *arguments: object) -> Measured:
        return measure(f"benchmarks.peers.{name}", *arguments, python=self.peer_python)

    def sample(self, name: str) -> tuple[pd.DataFrame, str]:
        """Typical batches to train on, and their file."""
        rows = data_sets.read_rows(self.records[name], "train")
        sample = data_sets.typical_batches(rows, SAMPLES[name][0])
        return sample, data_sets.write_table(sample, f"{self.folder}/{name}_sample.csv")

    def training(self) -> float:
        """Returns transformers' rate on ECISA."""
        products = [measure("benchmarks.ours", "products").result]
        precision = products[0]["precision"]
        # Padded to 128, every text costs these the same.
        garden = (
            "benchmarks.peers.model_garden",
            "train",
            f"{self.records['ecisa']}/train.tf_record",
        )
        padded = {"Model Garden": measure(*garden), "keras-hub": self.peer("hub_bert", "train")}
        if precision == "bfloat16":
            padded["keras-hub, bfloat16"] = self.peer("hub_bert", "train", "mixed_bfloat16")
        rates, flops = {}, {}
        for name in SAMPLES:
            rows = data_sets.read_rows(self.records[name], "train")
            sample, table = self.sample(name)
            stem = table.removesuffix(".csv")
            longest = data_sets.write_table(rows.nlargest(BATCH, "tokens"), f"{stem}_longest.csv")
            no_splits = ("--dev_fraction=0", "--test_fraction=0")
            measure("bert_tf.prepare", table, "--output_dir", stem, *no_splits)
            ours = measure("benchmarks.ours", "train", stem)
            products.append(measure("benchmarks.ours", "products").result)
            theirs = self.peer("torch_bert", "train", table, longest, precision)
            tokens, rates[name] = sample["tokens"].mean(), theirs.rate
            flops[name] = ours.rate * tokens * FLOPS_A_TOKEN
            print(f"Training on {name}, {tokens:.0f} tokens a text.\n")
            print_rates("examples a second", {"bert_tf": ours, "transformers": theirs, **padded})
        # The fastest of several tries, since a neighbour on the host can halve any one of them.
        limit = max(one["flops"] for one in products)
        shares = [(name, f"{own / 1e9:.0f}", f"{own / limit:.0%}") for name, own in flops.items()]
        alone = (f"{precision} products alone", f"{limit / 1e9:.0f}", "100%")
        print_table(["bert_tf's training", "GFLOP/s", "of the limit"], [*shares, alone])
        return rates["ecisa"]

    def pretraining(self) -> None:
        for name in SAMPLES:
            _, table = self.sample(name)
            ours = measure("benchmarks.ours", "pretrain", table)
            theirs = self.peer("torch_bert", "pretrain", table, ours.result["precision"])
            print(f"Pre-training on {name}.\n")
            print_rates("texts a second", {"bert_tf": ours, "transformers": theirs})

    def recipes(self, peer_rate: float) -> dict[str, str]:
        """Returns the default run and its student."""
        runs = {name: f"{self.folder}/{name}" for name in ("fast", "default", "student")}
        records = self.records["ecisa"]
        commands = {
            "fast": ("bert_tf.train", "--preset=fast", "--data_dir", records),
            "default": ("bert_tf.train", "--data_dir", records),
            "student": ("bert_tf.distill", "--model", runs["default"]),
        }
        count = json.loads(Path(records, "dataset.json").read_bytes())["counts"]["train"]
        theirs, rows = PLAIN_EPOCHS * count / peer_rate, []
        for name, command in commands.items():
            ours = measure(*command, "--output_dir", runs[name])
            score = json.loads(Path(runs[name], "run.json").read_bytes())["best"]["dev_macro_f1"]
            ratio = f"{theirs / ours.seconds:.2f}×"
            rows.append((name, f"{ours.seconds:.0f}", ratio, f"{score:.4f}", f"{ours.peak_gb:.2f}"))
        rows.append(
            (f"transformers, {PLAIN_EPOCHS} epochs at its rate", f"{theirs:.0f}", "1×", "", "")
        )
        print_table(["whole command on ecisa", "seconds", "ratio", "dev macro-F1", "peak GB"], rows)
        return {name: runs[name] for name in ("default", "student")}

    def predicting(self, runs: dict[str, str]) -> None:
        exports = {name: f"{run}_int8" for name, run in runs.items()}
        for name, run in runs.items():
            flags = ("--export_dir", exports[name], "--format=onnx", "--quantize=int8")
            print(measure("bert_tf.export", "--model", run, *flags).output)
        for name, (_, count) in SAMPLES.items():
            # How soon texts leave a student depends on the task, so it is timed only on its own.
            own = exports if name == "ecisa" else {"default": exports["default"]}
            cpu_runtime.compare(own, self.records[name], count, self.folder, self.peer_python)


def main(argv: Sequence[str] | None = None) -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public data sets")
    parser.add_argument("peer_python", help="of an environment with peers/requirements.txt")
    parser.add_argument("--folder", help="an empty one that keeps the records and runs")
    parser.add_argument("--only", choices=("training", "pretraining"))
    given = parser.parse_args(argv)
    with tempfile.TemporaryDirectory() as temporary:
        folder = Path(given.folder or temporary)
        folder.mkdir(parents=True, exist_ok=True)
        if any(folder.iterdir()):
            parser.error(f"{folder} is not empty, and a finished run would be timed as instant")
        benchmark = Benchmark(given.data, str(folder), given.peer_python)
        if given.only:
            getattr(benchmark, given.only)()
        else:
            peer_rate = benchmark.training()
            benchmark.pretraining()
            benchmark.predicting(benchmark.recipes(peer_rate))


if __name__ == "__main__":
    main()
