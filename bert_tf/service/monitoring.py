"""What the operator sees: Prometheus' metrics, and the middleware that counts and logs requests."""

import asyncio
import collections
import dataclasses
import itertools
import time
import traceback

import numpy as np
from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from starlette.requests import ClientDisconnect
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from bert_tf.artifacts.target import Target
from bert_tf.progress import Progress
from bert_tf.service.replies import SAFETY_HEADERS, error_reply, given_labels

_CLIENT_LEFT = 499  # nginx's status for it. It is counted, never sent.


class Metrics:
    """No label's value comes from a caller or a combination of answers, so the series stay few."""

    def __init__(self) -> None:
        self.registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        self.requests = Counter(
            "bert_tf_requests", "Requests answered.", ["route", "status"], registry=registry
        )
        self.request_seconds = Histogram(
            "bert_tf_request_seconds", "Time to answer a request.", ["route"], registry=registry
        )
        self.predictions = Counter(
            "bert_tf_predictions", "Texts given each label.", ["label"], registry=registry
        )
        self.confidence = Histogram(
            "bert_tf_confidence",
            "Confidence of each prediction.",
            buckets=(0.3, 0.4, 0.5, 0.6, 0.7, 0.8, 0.9, 0.95, 0.99),
            registry=registry,
        )
        self.batch_texts = Histogram(
            "bert_tf_batch_texts",
            "Texts in each batch that the model ran.",
            buckets=[2**power for power in range(11)],
            registry=registry,
        )
        self.batch_seconds = Histogram(
            "bert_tf_batch_seconds", "The model's time on each batch.", registry=registry
        )
        self.queued_texts = Gauge(
            "bert_tf_queued_texts", "Texts of unanswered requests.", registry=registry
        )
        self.model_version = Gauge(
            "bert_tf_model_version", "The export's number, or 0.", registry=registry
        )
        self.refused_versions = Counter(
            "bert_tf_refused_versions", "New versions that failed to load.", registry=registry
        )

    def count_answers(self, target: Target, outputs: np.ndarray) -> None:
        if not target.has_confidence:
            return
        answered = outputs[~np.isnan(outputs[:, 0])]
        for confidence in target.decode(answered)[1].tolist():
            self.confidence.observe(confidence)
        for each, own, _ in target.parts:
            given = given_labels(each, each.decode(answered[:, own])[0])
            for label, count in collections.Counter(itertools.chain(*given)).items():
                name = label if each.column is None else f"{each.column}={label}"
                self.predictions.labels(name).inc(count)


@dataclasses.dataclass
class Supervisor:
    """Surrounds every request. It adds the safety headers, counts, and turns a failure into 500."""

    app: ASGIApp
    metrics: Metrics
    progress: Progress

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        if scope["type"] != "http":
            await self.app(scope, receive, send)
            return
        start, status = time.perf_counter(), _CLIENT_LEFT

        async def send_safely(message: Message) -> None:
            nonlocal status
            if message["type"] == "http.response.start":
                status = message["status"]
                message["headers"] = [*message["headers"], *SAFETY_HEADERS]
            await send(message)

        failure = None
        try:
            await self.app(scope, receive, send_safely)
        except ClientDisconnect:
            pass
        except asyncio.CancelledError:  # uvicorn's time for a shutdown has run out.
            failure = error_reply(503, "The service is stopping")
        except Exception as error:
            # Not the exception's message, which can quote a user's text.
            frames = "".join(traceback.format_tb(error.__traceback__, -8))
            self.progress.warn(f"A request failed with {type(error).__name__}:\n{frames}")
            failure = error_reply(500, "The service failed. Its log says where")
        if failure and status == _CLIENT_LEFT:  # No reply has begun.
            await failure(scope, receive, send_safely)
        route = getattr(scope.get("route"), "path", "other")
        self.metrics.requests.labels(route, status).inc()
        self.metrics.request_seconds.labels(route).observe(time.perf_counter() - start)
