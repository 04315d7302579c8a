"""Where requests wait for the model: predictions in shared batches, and explanations singly."""

import asyncio
import dataclasses
import functools
from collections import OrderedDict
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

import numpy as np
from fastapi import HTTPException

from bert_tf.inference.backend import run_in_batches
from bert_tf.inference.predictor import Predictor
from bert_tf.service.monitoring import Metrics
from bert_tf.service.replies import ExplanationReply
from bert_tf.service.requests import Example, busy, nothing_left

Outputs = list[np.ndarray]  # One a text.

_MAX_EXPLANATIONS = 4  # Unanswered at once.


@dataclasses.dataclass(eq=False)
class _Job:
    examples: list[Example]
    answer: asyncio.Future[Outputs]
    waiting: list[int]  # The texts not yet taken, by index, and taken from the end.
    rows: dict[int, np.ndarray] = dataclasses.field(default_factory=dict)


_Place = tuple[_Job, int]  # A text, by its index in its request.


def _characters(example: Example) -> int:
    return sum(map(len, example))


class Batcher:
    """A batch is whatever came while the last one ran, so a lone request never waits for company.

    Under load, each of the backend's streams runs batches of its own, so that no core waits for
    another or for the event loop. Only the model leaves the loop's thread, so no lock is needed.
    """

    def __init__(self, predictor: Predictor, max_queued_texts: int, metrics: Metrics) -> None:
        self._predictor, self._capacity, self._metrics = predictor, max_queued_texts, metrics
        self._turns: OrderedDict[_Job, None] = OrderedDict()  # Jobs with texts not yet taken.
        self._unanswered = 0
        self._threads = ThreadPoolExecutor(predictor.backend.streams, "predict")
        self._workers: set[asyncio.Task] = set()

    @property
    def is_full(self) -> bool:
        return self._unanswered >= self._capacity

    @property
    def _streams(self) -> int:
        return self._predictor.backend.streams_for(self._unanswered)

    def submit(self, examples: list[Example]) -> asyncio.Future[Outputs]:
        """Cancelling the result takes its remaining texts out of the queue."""
        if self._unanswered + len(examples) > self._capacity:
            raise busy()
        # Like lengths together, since attention pads a batch to its longest text.
        by_length = sorted(range(len(examples)), key=lambda i: _characters(examples[i]))
        job = _Job(examples, asyncio.get_running_loop().create_future(), by_length)
        job.answer.add_done_callback(lambda _: self._forget(job))
        self._turns[job] = None
        self._unanswered += len(examples)
        self._metrics.queued_texts.inc(len(examples))
        while len(self._workers) < self._streams:
            self._workers.add(asyncio.create_task(self._work()))
        return job.answer

    async def _work(self) -> None:
        try:
            while self._turns and len(self._workers) <= self._streams:
                await self._score(self._next_batch())
        finally:
            self._workers.discard(asyncio.current_task())

    def _forget(self, job: _Job) -> None:
        self._turns.pop(job, None)
        self._unanswered -= len(job.examples)
        self._metrics.queued_texts.dec(len(job.examples))

    def _next_batch(self) -> list[_Place]:
        """A text from each request in turn, so that a large request holds up no small one."""
        places: list[_Place] = []
        tokens, share = 0, self._unanswered / self._streams
        while self._turns and tokens < self._predictor.backend.batch_tokens and len(places) < share:
            job, _ = self._turns.popitem(last=False)
            places.append((job, index := job.waiting.pop()))
            # From the length alone: close for Chinese, high for English.
            length = _characters(job.examples[index]) + 2
            tokens += min(length, self._predictor.task.text.max_seq_length)
            if job.waiting:
                self._turns[job] = None
        return places

    async def _score(self, places: list[_Place]) -> None:
        self._metrics.batch_texts.observe(len(places))
        backend = self._predictor.backend
        score = functools.partial(
            run_in_batches,
            backend.one_stream if self._streams > 1 else backend,
            self._predictor.encoder,
            list(zip(*(job.examples[index] for job, index in places), strict=True)),
        )
        try:
            with self._metrics.batch_seconds.time():
                outputs = await asyncio.get_running_loop().run_in_executor(self._threads, score)
        except Exception as error:  # These requests fail, and the service goes on.
            for job, _ in places:
                self._turns.pop(job, None)
                if not job.answer.done():
                    job.answer.set_exception(error)
            return
        for (job, index), row in zip(places, outputs, strict=True):
            job.rows[index] = row
            if len(job.rows) == len(job.examples) and not job.answer.done():
                job.answer.set_result([job.rows[i] for i in range(len(job.rows))])


class ExplanationQueue:
    """On a thread of its own, so that /predict never waits behind an explanation."""

    def __init__(self, predictor: Predictor) -> None:
        self.available = predictor.backend.classifier is not None
        if self.available:  # Else it would keep a replaced export in memory.
            self._predictor = predictor
        self._thread = ThreadPoolExecutor(1, "explain")
        self._unanswered: list[Future] = []

    def submit(self, example: Example, label: str | None) -> asyncio.Future[ExplanationReply]:
        if not self.available:
            raise HTTPException(
                400, "This model is an export. To explain, start the service on its run folder"
            )
        self._unanswered = [job for job in self._unanswered if not job.done()]
        if len(self._unanswered) >= _MAX_EXPLANATIONS:
            raise busy()
        self._unanswered.append(self._thread.submit(self._explain, example, label))
        return asyncio.wrap_future(self._unanswered[-1])

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @functools.cached_property
    def _explainer(self) -> Any:
        """It shares the served weights: the run's folder may have changed since they were read."""
        from bert_tf.analysis.explanation import Explainer  # Gradients need TensorFlow.

        return Explainer(self._predictor.model, model=self._predictor.backend.classifier)

    def _explain(self, example: Example, label: str | None) -> ExplanationReply:
        if not self._predictor.encoder.tokenize(example[:1])[1][0]:
            raise nothing_left()
        found = self._explainer.explain(*example, label=label)
        segments: Any = [list(map(vars, spans)) for spans in found.segments]
        return ExplanationReply(
            sentiment=found.label, confidence=found.confidence, segments=segments
        )
