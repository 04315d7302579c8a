"""Gives a model many texts in batches of about equal cost, and puts the results back in order."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np
import tensorflow as tf

from bert_tf.data.tokenizing import chunks_by_size
from bert_tf.progress import Advance

CPU_BATCH_TOKENS, GPU_BATCH_TOKENS = 2048, 32_768

# A batch's UTF-8 texts, then a pair model's second texts -> a row of numbers for each
Score = Callable[..., np.ndarray]


def device_batch_tokens() -> int:
    return GPU_BATCH_TOKENS if tf.config.get_visible_devices("GPU") else CPU_BATCH_TOKENS


def token_estimate(example: Iterable[str], max_seq_length: int) -> int:
    """From the length alone. Close for Chinese, high for English."""
    return min(sum(map(len, example)) + 2, max_seq_length)


def score_in_batches(
    score: Score,
    segments: Sequence[Sequence[str]],
    width: int,
    max_seq_length: int,
    batch_tokens: int,
    advance: Advance | None = None,
) -> np.ndarray:
    """[texts, width]. An empty text gets a row of NaN."""
    result = np.full((len(segments[0]), width), np.nan, np.float32)
    rows: dict[tuple[str, ...], list[int]] = {}  # Reviews often repeat, and are scored once.
    for row, example in enumerate(zip(*segments, strict=True)):
        if example[0].strip():
            rows.setdefault(example, []).append(row)
    # Like lengths together: rows stay narrow, and attention cheap.
    examples = sorted(rows, key=lambda example: token_estimate(example, max_seq_length))
    sizes = np.array([token_estimate(example, max_seq_length) for example in examples], int)
    for chunk in chunks_by_size(sizes, batch_tokens):
        parts = zip(*examples[chunk], strict=True)
        scores = score(*([text.encode(errors="ignore") for text in part] for part in parts))
        places = [rows[example] for example in examples[chunk]]
        repeats = list(map(len, places))
        result[np.concatenate(places)] = np.repeat(scores, repeats, axis=0)
        if advance:
            advance(sum(repeats), "")
    return result
