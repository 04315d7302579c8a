"""TFRecords in the format of Google's run_classifier.py."""

import re
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import tensorflow as tf

from bert_tf.artifacts import storage
from bert_tf.artifacts.folders import RECORDS
from bert_tf.data.autotuning import untuned
from bert_tf.data.dataset import SPLIT_FILES, Dataset
from bert_tf.data.examples import Examples
from bert_tf.errors import UsageError, explained
from bert_tf.progress import Advance
from bert_tf.text.graph_engine import pad, unpad
from bert_tf.text.settings import Sequences

RECORD_FILES = {split: f"{stem}.tf_record" for split, stem in SPLIT_FILES.items()}
SHARD_EXAMPLES = 250_000

_CHUNK_EXAMPLES = 2000
_SEQUENCE_FEATURES = ("input_ids", "input_mask", "segment_ids")


def shards(folder: str, name: str) -> list[str]:
    pattern = re.compile(rf"{re.escape(name)}(-\d+-of-\d+)?")
    return [storage.join(folder, x) for x in storage.list_folder(folder) if pattern.fullmatch(x)]


def write_records(examples: Examples, path: str, length: int, advance: Advance) -> None:
    def serialize(first: int) -> np.ndarray:
        chunk = examples.between(first, min(first + _CHUNK_EXAMPLES, end))
        labels = chunk.labels.reshape(len(chunk), -1)
        return _serialized(*chunk.sequences, labels, length).numpy()

    total = -(-len(examples) // SHARD_EXAMPLES)
    for shard in range(total):
        name = path if total == 1 else f"{path}-{shard:05d}-of-{total:05d}"
        start, end = shard * SHARD_EXAMPLES, min((shard + 1) * SHARD_EXAMPLES, len(examples))
        with (
            explained("write", name),
            tf.io.TFRecordWriter(name) as writer,
            ThreadPoolExecutor(2) as pool,  # More would only outrun the writer.
        ):
            for records in pool.map(serialize, range(start, end, _CHUNK_EXAMPLES)):
                for record in records:
                    writer.write(record)
                advance(len(records), "")


@tf.function(autograph=False, reduce_retracing=True)
def _serialized(
    input_ids: tf.Tensor, segment_ids: tf.Tensor, lengths: tf.Tensor, labels: tf.Tensor, length: int
) -> tf.Tensor:
    """A `tf.train.Example` for each example. Building them in Python takes four times as long."""
    padded = pad(Sequences(input_ids, segment_ids, lengths), length)
    # Examples whose two texts have the same lengths share all but their ids and label.
    shapes, shape_of = tf.unique(lengths * (length + 1) + tf.reduce_sum(padded["segment_ids"], 1))
    samples = tf.math.unsorted_segment_min(tf.range(tf.size(lengths)), shape_of, tf.size(shapes))

    def shared(name: str, values: tf.Tensor) -> tf.Tensor:
        return tf.gather(_entry(name, tf.gather(values, samples)), shape_of)

    entries = [
        _entry("input_ids", padded["input_ids"]),
        shared("input_mask", padded["input_mask"]),
        shared("is_real_example", tf.ones_like(lengths)[:, None]),
        _entry("label_ids", labels),
        shared("segment_ids", padded["segment_ids"]),
    ]
    return _message("Example", features=_message("Features", feature=tf.concat(entries, 1)))[:, 0]


def _entry(name: str, values: tf.Tensor) -> tf.Tensor:
    if values.dtype.is_floating:
        feature = _message("Feature", float_list=_message("FloatList", value=values))
    else:
        numbers = _message("Int64List", value=tf.cast(values, tf.int64))
        feature = _message("Feature", int64_list=numbers)
    return _message("Features.FeatureEntry", key=tf.fill(tf.shape(feature), name), value=feature)


def _message(name: str, **fields: tf.Tensor) -> tf.Tensor:
    """Fields, each [messages, values] -> serialized, [messages, 1]."""
    values = list(fields.values())
    sizes = tf.tile([[tf.shape(field)[1] for field in values]], [tf.shape(values[0])[0], 1])
    return tf.io.encode_proto(sizes, values, list(fields), f"tensorflow.{name}")[:, None]


def record_length(paths: list[str]) -> int:
    """The length to which the first record is padded."""
    with explained("read", paths[0]):
        for record in untuned(tf.data.TFRecordDataset(paths).take(1)).as_numpy_iterator():
            feature = tf.train.Example.FromString(record).features.feature["input_ids"]
            return len(feature.int64_list.value)
    raise UsageError(f"{paths[0]} holds no records.")


def read_records(
    paths: list[str], label_shape: tuple[int, ...] = (), label_dtype: type = np.int32
) -> Examples:
    """All real examples, in order. Google's script pads its last TPU batch with unreal ones."""
    sequence = tf.io.FixedLenFeature([record_length(paths)], tf.int64)
    spec = dict.fromkeys(_SEQUENCE_FEATURES, sequence) | {
        "label_ids": tf.io.FixedLenFeature(
            label_shape, tf.float32 if label_dtype is np.float32 else tf.int64
        ),
        "is_real_example": tf.io.FixedLenFeature([], tf.int64, default_value=1),
    }
    parts = []
    with explained("read", paths[0]):
        for records in untuned(tf.data.TFRecordDataset(paths).batch(512)):
            features = tf.io.parse_example(records, spec)
            real = features["is_real_example"].numpy() > 0
            sequences = unpad(*(features[name].numpy()[real] for name in _SEQUENCE_FEATURES))
            labels = features["label_ids"].numpy()[real].astype(label_dtype)
            parts.append(Examples.from_sequences(sequences, labels))
    return Examples.join(parts)


def read_examples(dataset: Dataset, split: str) -> Examples:
    """A split, which must be the one that the folder describes."""
    if dataset.examples:
        return dataset.examples[split]
    name, again = storage.join(dataset.folder, RECORD_FILES[split]), "Make the records again."
    if not (paths := shards(dataset.folder, RECORD_FILES[split])):
        raise UsageError(f"{name} is missing. {again}")
    if (length := record_length(paths)) != dataset.task.text.max_seq_length:
        raise UsageError(
            f"{name} has length {length}, but {RECORDS.description} says max_seq_length "
            f"{dataset.task.text.max_seq_length}. {again}"
        )
    target = dataset.task.target
    examples = read_records(paths, target.label_shape, target.label_dtype)
    if examples.sha256 != dataset.sha256[split]:
        raise UsageError(
            f"{name} ({len(examples):,} examples) is not what {RECORDS.description} describes "
            f"({dataset.counts[split]:,} examples, by their hash). {again}"
        )
    return examples
