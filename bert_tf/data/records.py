"""TFRecords in the format of Google's run_classifier.py."""

import functools
import re

import numpy as np
import tensorflow as tf

from bert_tf import storage
from bert_tf.data.examples import Examples
from bert_tf.errors import UsageError
from bert_tf.progress import Advance
from bert_tf.text.sequences import unpad

RECORD_FILES = {"train": "train.tf_record", "dev": "eval.tf_record", "test": "test.tf_record"}
SHARD_EXAMPLES = 250_000

_SEQUENCE_FEATURES = ("input_ids", "input_mask", "segment_ids")


def shards(folder: str, name: str) -> list[str]:
    pattern = re.compile(rf"{re.escape(name)}(-\d+-of-\d+)?")
    return [storage.join(folder, x) for x in storage.list_folder(folder) if pattern.fullmatch(x)]


def write_records(examples: Examples, path: str, length: int, advance: Advance) -> None:
    # One message is reused, and masks are cached: building them anew is most of the cost.
    record = tf.train.Example()
    features = record.features.feature
    ids, mask, segments, label = (
        features[name].int64_list for name in (*_SEQUENCE_FEATURES, "label_ids")
    )
    features["is_real_example"].int64_list.value.append(1)
    label.value.append(0)

    @functools.cache
    def ones(start: int, stop: int, size: int) -> tf.train.Int64List:
        return tf.train.Int64List(value=[0] * start + [1] * (stop - start) + [0] * (size - stop))

    firsts = examples.lengths - np.add.reduceat(examples.segment_ids, examples.starts, dtype=int)
    total = -(-len(examples) // SHARD_EXAMPLES)
    for shard in range(total):
        name = path if total == 1 else f"{path}-{shard:05d}-of-{total:05d}"
        rows = slice(shard * SHARD_EXAMPLES, (shard + 1) * SHARD_EXAMPLES)
        columns = (examples.starts, examples.lengths, firsts, examples.label_ids)
        with storage.explained("write", name), tf.io.TFRecordWriter(name) as writer:
            for start, size, first, label_id in zip(
                *(c[rows].tolist() for c in columns), strict=True
            ):
                ids.Clear()
                ids.value.extend(examples.input_ids[start : start + size].tolist())
                ids.MergeFrom(ones(0, 0, length - size))
                mask.CopyFrom(ones(0, size, length))
                segments.CopyFrom(ones(first, size, length))
                label.value[0] = label_id
                writer.write(record.SerializeToString(deterministic=True))
                advance(1, "")


def record_length(paths: list[str]) -> int:
    """The length to which the first record is padded."""
    with storage.explained("read", paths[0]):
        for record in tf.data.TFRecordDataset(paths).take(1).as_numpy_iterator():
            feature = tf.train.Example.FromString(record).features.feature["input_ids"]
            return len(feature.int64_list.value)
    raise UsageError(f"{paths[0]} holds no records.")


def read_records(paths: list[str]) -> Examples:
    """All real examples, in order. Google's script pads its last TPU batch with unreal ones."""
    sequence = tf.io.FixedLenFeature([record_length(paths)], tf.int64)
    spec = dict.fromkeys(_SEQUENCE_FEATURES, sequence) | {
        "label_ids": tf.io.FixedLenFeature([], tf.int64),
        "is_real_example": tf.io.FixedLenFeature([], tf.int64, default_value=1),
    }
    parts = []
    with storage.explained("read", paths[0]):
        for records in tf.data.TFRecordDataset(paths).batch(512):
            features = tf.io.parse_example(records, spec)
            real = features["is_real_example"].numpy() > 0
            sequences = unpad(*(features[name].numpy()[real] for name in _SEQUENCE_FEATURES))
            parts.append(Examples.from_sequences(sequences, features["label_ids"].numpy()[real]))
    return Examples.join(parts)
