"""The routes."""

import asyncio
import contextlib
import importlib.resources
import math
from collections.abc import AsyncIterator, Callable, Iterator
from typing import Any, TypeVar

import numpy as np
import prometheus_client
from fastapi import FastAPI, Request, Response
from fastapi.responses import JSONResponse, PlainTextResponse
from pydantic import BaseModel
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from bert_tf import __version__
from bert_tf.inference.predictor import Predictor
from bert_tf.options.serve import ServeOptions
from bert_tf.progress import Progress
from bert_tf.service import bodies
from bert_tf.service.access import access_checks
from bert_tf.service.batcher import Batcher
from bert_tf.service.bodies import RequestReader, busy, nothing_left
from bert_tf.service.explaining import ExplanationQueue
from bert_tf.service.middleware import Supervisor, error_reply
from bert_tf.service.monitoring import Metrics

Answer = TypeVar("Answer")

_PAGE_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}


def build_app(
    predictor: Predictor, options: ServeOptions, progress: Progress, on_ready: Callable[[], None]
) -> FastAPI:
    metrics = Metrics()
    reader = RequestReader(options, predictor.task.text.pair)
    batcher = Batcher(predictor, options.max_queued_texts, metrics)
    explanations = ExplanationQueue(predictor, options.precision)
    guarded = access_checks(options)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        batching = asyncio.create_task(batcher.run())
        on_ready()
        yield
        batching.cancel()
        explanations.close()

    app = FastAPI(
        title="bert-tf",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,  # Both viewers load their scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"model": bodies.Error, "description": "A refusal."}},
    )
    app.add_middleware(Supervisor, metrics=metrics, progress=progress)

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, refusal: HTTPException) -> Response:
        return error_reply(refusal.status_code, refusal.detail, refusal.headers)

    def predictions(outputs: np.ndarray) -> Iterator[dict[str, Any]]:
        target = predictor.task.target
        predicted, confidences = target.decode(outputs)
        rows = zip(target.names(predicted), confidences.tolist(), outputs.tolist(), strict=True)
        for label, confidence, row in rows:
            by_label = dict(zip(predictor.labels, row, strict=True))
            answer = {"sentiment": label, "confidence": confidence, "probabilities": by_label}
            if math.isnan(confidence):
                answer = dict.fromkeys(answer)
            else:
                metrics.predictions.labels(label).inc()
                metrics.confidence.observe(confidence)
            if options.min_confidence is not None:
                answer["needs_review"] = not confidence >= options.min_confidence
            yield answer

    @app.post(
        "/predict",
        dependencies=guarded,
        response_model=bodies.Prediction | bodies.Predictions,
        openapi_extra=_request_body(bodies.PredictRequest),
    )
    async def predict(request: Request) -> Response:
        """Label one text, or a batch."""
        examples, is_batch = await reader.one_or_many(request)
        outputs = np.stack(await _unless_left(request, batcher.submit(examples)))
        if not is_batch and np.isnan(outputs).any():
            raise nothing_left()
        answers = list(predictions(outputs))
        return JSONResponse({"predictions": answers} if is_batch else answers[0])

    @app.post(
        "/explain",
        dependencies=guarded,
        response_model=bodies.ExplanationReply,
        openapi_extra=_request_body(bodies.ExplainRequest),
    )
    async def explain(request: Request) -> Response:
        """Which characters drove the answer. The model must be a run folder."""
        example = await reader.one(request)
        return JSONResponse(await _unless_left(request, explanations.submit(example)))

    @app.get("/model", dependencies=guarded)
    async def model() -> bodies.ModelFacts:
        """The model's labels, and the service's limits."""
        return bodies.ModelFacts(
            labels=list(predictor.labels),
            pair=predictor.task.text.pair,
            form=predictor.form,
            max_seq_length=predictor.task.text.max_seq_length,
            can_explain=explanations.available,
            min_confidence=options.min_confidence,
            max_batch_size=options.max_batch_size,
            max_body_bytes=options.max_body_bytes,
        )

    @app.get("/metrics", dependencies=guarded, response_class=PlainTextResponse)
    async def scrape() -> Response:
        """Metrics in Prometheus' text format."""
        content = prometheus_client.generate_latest(metrics.registry)
        return Response(content, media_type=prometheus_client.CONTENT_TYPE_LATEST)

    @app.get("/health")
    async def health() -> bodies.Status:
        """The process answers."""
        return bodies.Status(status="ok")

    @app.get("/ready")
    async def ready() -> bodies.Status:
        """The model is warm, and the queue has room."""
        if batcher.is_full:
            raise busy()
        return bodies.Status(status="ready")

    for path, (name, media_type) in _PAGE_FILES.items():
        app.get(path, include_in_schema=False)(_page_file(name, media_type))
    return app


def _request_body(schema: type[BaseModel]) -> dict[str, Any]:
    """Routes read their own bodies: FastAPI's errors would quote them."""
    content = {"application/json": {"schema": schema.model_json_schema()}}
    return {"requestBody": {"required": True, "content": content}}


def _page_file(name: str, media_type: str) -> Callable[[], Any]:
    content = importlib.resources.files("bert_tf.service").joinpath(name).read_bytes()

    async def send() -> Response:
        return Response(content, media_type=media_type)

    return send


async def _unless_left(request: Request, work: asyncio.Future[Answer]) -> Answer:
    """Gives the work up if the client leaves, so that retries cannot pile up behind it."""
    left = asyncio.ensure_future(request.receive())  # After the body, only a disconnect can come.
    try:
        await asyncio.wait((work, left), return_when=asyncio.FIRST_COMPLETED)
        if not work.done():
            raise ClientDisconnect
        return work.result()
    finally:
        left.cancel()
        work.cancel()
