"""Packs batches with our input pipeline, for a machine that has JAX and no TensorFlow."""

from bert_tf.data.records import read_examples
import argparse
import dataclasses
import json
import math
from pathlib import Path

import numpy as np
import tensorflow as tf

from benchmarks import data_sets
from benchmarks.gpu.stored import SCORING_BATCH, Batches
from benchmarks.timing import BATCH, MODEL
from bert_tf.data.batches import BatchPlan, replica_batches
from bert_tf.data.dataset import open_dataset
from bert_tf.data.sampler import Sampler, sequential_sampler, training_sampler
from bert_tf.options.train import TrainOptions
from bert_tf.pretrained.sources import find_pretrained

SHUFFLES = 3


def packed(feed: Sampler, size: int, epochs: int) -> Batches:
    """Each feature is [epochs, steps, ...], with as many rows as the fullest batch needs."""
    layout = BatchPlan.fitting(feed.examples.lengths, size, replicas=1, parts=1, static=True)
    steps = math.ceil(feed.epoch_size / size)
    batches = replica_batches(feed, layout, 0, tf.distribute.InputContext())
    stacked = next(batches.batch(steps).batch(epochs).as_numpy_iterator())
    rows = stacked["starts"].max() // layout.longest + 1
    return stacked | {
        k: x[:, :, :rows].astype(np.uint16) for k, x in stacked.items() if x.ndim == 4
    }


def write_splits(records: str, target: Path) -> None:
    dataset = open_dataset(records)
    for split in dataset.splits:
        examples = read_examples(dataset, split)
        if split == "train":
            feed = training_sampler(examples, dataset.task, TrainOptions(output_dir=str(target)))
            batches = packed(feed, BATCH, SHUFFLES)
        else:
            batches = packed(sequential_sampler(examples), SCORING_BATCH, 1)
        np.savez_compressed(target / f"{Path(records).name}.{split}.npz", **batches)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("data", help="the folder of public data sets")
    parser.add_argument("folder", type=Path, help="keeps the records, and gets bundle/")
    given = parser.parse_args()
    target = given.folder / "bundle"
    target.mkdir(parents=True, exist_ok=True)
    for name in data_sets.NAMES:
        records = data_sets.records(name, given.data, str(given.folder))
        write_splits(records, target)
        if name != data_sets.POOLED:
            write_splits(data_sets.smaller(records, 500), target)
    pretrained = find_pretrained(MODEL)
    (target / "bert_config.json").write_text(json.dumps(dataclasses.asdict(pretrained.config)))
    halved = {name: x.astype(np.float16) for name, x in pretrained.read_tensors().items()}
    np.savez(target / "weights.npz", **halved)  # type: ignore[arg-type]


if __name__ == "__main__":
    main()
