"""Explanations run singly on a thread of their own, so that /predict never queues behind one."""

import asyncio
import functools
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from fastapi import HTTPException

from bert_tf.inference.predictor import Predictor
from bert_tf.service.bodies import Example, busy, nothing_left

_MAX_UNANSWERED = 4


class ExplanationQueue:
    def __init__(self, predictor: Predictor, precision: str) -> None:
        self.available = predictor.model.export is None
        self._predictor, self._precision = predictor, precision
        self._thread = ThreadPoolExecutor(1, "explain")
        self._unanswered: list[Future] = []

    def submit(self, example: Example) -> asyncio.Future[dict[str, Any]]:
        if not self.available:
            raise HTTPException(
                400, "This model is an export. To explain, start the service on its run folder"
            )
        self._unanswered = [job for job in self._unanswered if not job.done()]
        if len(self._unanswered) >= _MAX_UNANSWERED:
            raise busy()
        self._unanswered.append(self._thread.submit(self._explain, example))
        return asyncio.wrap_future(self._unanswered[-1])

    def close(self) -> None:
        self._thread.shutdown(cancel_futures=True)

    @functools.cached_property
    def _explainer(self) -> Any:
        """Built on first use: it holds a second copy of the weights."""
        from bert_tf.analysis.explanation import Explainer  # Gradients need TensorFlow.

        return Explainer(self._predictor.model, self._precision)

    def _explain(self, example: Example) -> dict[str, Any]:
        if not self._predictor.encoder.tokenize(example[:1])[1][0]:
            raise nothing_left()
        found = self._explainer.explain(example[0], example[1] if len(example) > 1 else None)
        segments = [
            [{"text": span.text, "score": float(span.score)} for span in spans]
            for spans in found.segments
        ]
        return {
            "sentiment": found.label,
            "confidence": float(found.confidence),
            "segments": segments,
        }
