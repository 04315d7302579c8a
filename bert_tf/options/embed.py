"""Options of `embed`."""

import dataclasses
from typing import Literal

from bert_tf.options.base import Precision, ReaderOptions, Source, flag
from bert_tf.options.prepare import SEQUENCE_LENGTH


@dataclasses.dataclass(frozen=True, kw_only=True)
class EmbedOptions(ReaderOptions):
    file: Source = flag(
        "tables, lines of text or folders; - is standard input", positional=True, path=True
    )
    output: str | None = flag("a .npy file, with a row for each of FILE's", None, path=True)
    model: str | None = flag(
        "a run, or a pretrained model as for --init_checkpoint (default: Chinese BERT)",
        None,
        path=True,
    )
    pooling: Literal["cls", "mean"] = flag("the last layer's [CLS], or its mean over tokens", "cls")
    max_seq_length: int | None = flag("(default: the run's, or 128)", None, SEQUENCE_LENGTH)
    precision: Precision = flag("(auto: a run's own, else float32)", "auto")
