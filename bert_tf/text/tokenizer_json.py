"""A Hugging Face `tokenizer.json` that gives callers in other languages our ids."""

import json
from collections.abc import Sequence

import numpy as np
import tokenizers

from bert_tf.text.library_engine import LibraryEncoder
from bert_tf.text.settings import TextSettings


def tokenizer_json(settings: TextSettings) -> bytes:
    return json.dumps(settings.vocabulary.definition(), ensure_ascii=False).encode()


def agreement(
    content: bytes,
    settings: TextSettings,
    texts: Sequence[str],
    texts_b: Sequence[str] | None = None,
) -> float:
    """The share of the texts for which the file, used with no options, gives our framed ids."""
    ours = LibraryEncoder(settings)(texts, texts_b)
    inputs = list(texts) if texts_b is None else list(zip(texts, texts_b, strict=True))
    theirs = tokenizers.Tokenizer.from_str(content.decode()).compile().encode_batch(inputs)
    rows = np.split(ours.input_ids, ours.lengths.cumsum()[:-1])
    return float(np.mean([a.tolist() == b.ids for a, b in zip(rows, theirs, strict=True)]))
