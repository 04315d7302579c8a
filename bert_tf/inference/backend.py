"""A backend takes a model from ids to outputs. Any number of texts reaches one in even batches."""

import contextlib
import dataclasses
import functools
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import numpy as np

from bert_tf.data.examples import Examples, chunks_by_size
from bert_tf.progress import Advance
from bert_tf.text.library_engine import LibraryEncoder

CPU_BATCH_TOKENS = 2048

_BATCHES_A_STREAM = 2  # With fewer, some stream would mostly wait.
_SORTED_TOGETHER = 20_000  # Texts, which bounds the memory for their ids.


@dataclasses.dataclass(frozen=True)
class Backend:
    form: str  # Such as "run, bfloat16" or "onnx, int8".
    # A batch -> [examples, width]. For a classifier these are calibrated, as exports hold them.
    run: Callable[[Examples], np.ndarray] = dataclasses.field(repr=False)
    width: int
    batch_tokens: int = CPU_BATCH_TOKENS
    # Of many batches, this many run at once, each in a thread and through `run_in_stream`.
    streams: int = 1
    run_in_stream: Callable[[Examples], np.ndarray] | None = dataclasses.field(
        default=None, repr=False
    )
    # A run's Keras model, so that explanations come from the weights that answer.
    classifier: Any = dataclasses.field(default=None, repr=False)
    signatures: Any = dataclasses.field(default=None, repr=False)  # A SavedModel's.

    def streams_for(self, batches: int) -> int:
        """1 where all cores had better share each batch."""
        # Where `run` has one thread too, streams pay for any number of batches.
        if self.run is self.run_in_stream:
            return max(min(self.streams, batches), 1)
        return self.streams if batches >= _BATCHES_A_STREAM * self.streams else 1

    @functools.cached_property
    def one_stream(self) -> "Backend":
        """For a caller that runs several at once."""
        return dataclasses.replace(self, run=self.run_in_stream or self.run, streams=1)


def run_in_batches(
    backend: Backend,
    encoder: LibraryEncoder,
    segments: Sequence[Sequence[str]],
    advance: Advance | None = None,
) -> np.ndarray:
    """[texts, width]. A text of which cleaning leaves nothing gets a row of NaN."""
    numbers: dict[tuple[str, ...], int] = {}  # Reviews often repeat, and are scored once.
    rows = [numbers.setdefault(texts, len(numbers)) for texts in zip(*segments, strict=True)]
    distinct, repeats = list(numbers), np.bincount(rows, minlength=1)
    outputs = np.full((len(distinct), backend.width), np.nan, np.float32)
    for first in range(0, len(distinct), _SORTED_TOGETHER):
        block = distinct[first : first + _SORTED_TOGETHER]
        examples = Examples.from_sequences(encoder(*zip(*block, strict=True)))
        order = np.flatnonzero(examples.has_text(encoder.settings))
        # Like lengths together: rows stay narrow, and attention cheap.
        order = order[np.argsort(examples.lengths[order], kind="stable")]
        chunks = [order[x] for x in chunks_by_size(examples.lengths[order], backend.batch_tokens)]
        streams = backend.streams_for(len(chunks))
        run = (backend.one_stream if streams > 1 else backend).run
        with _parallel_map(streams) as each:
            results = each(run, map(examples.take, chunks))
            for chunk, result in zip(chunks, results, strict=True):
                outputs[first + chunk] = result
                if advance:
                    advance(int(repeats[first + chunk].sum()), "")
    return outputs[rows]


@contextlib.contextmanager
def _parallel_map(threads: int) -> Iterator[Callable[..., Iterator[np.ndarray]]]:
    if threads <= 1:
        yield map
        return
    pool = ThreadPoolExecutor(threads)
    try:
        yield pool.map
    finally:
        pool.shutdown(cancel_futures=True)
