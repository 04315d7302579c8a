"""The routes."""

import asyncio
import contextlib
import importlib.resources
from collections.abc import AsyncIterator, Callable
from typing import Any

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
from bert_tf.service import replies, requests
from bert_tf.service.monitoring import Metrics, Supervisor
from bert_tf.service.queues import ExplanationQueue
from bert_tf.service.versions import Versions

_PAGE_FILES = {
    "/": ("page.html", "text/html"),
    "/page.css": ("page.css", "text/css"),
    "/page.js": ("page.js", "text/javascript"),
}


def build_app(
    predictor: Predictor, options: ServeOptions, progress: Progress, on_ready: Callable[[], None]
) -> FastAPI:
    target, reviewed = predictor.task.target, options.min_confidence is not None
    # Refuses --min_confidence for a number now, not at the first request.
    predictor.answer_columns(np.zeros((1, target.width)), options.min_confidence)
    metrics = Metrics()
    reader = requests.RequestReader(options, predictor.task)
    versions = Versions(predictor, options, metrics, progress)
    explanations = ExplanationQueue(predictor)
    guarded = requests.access_checks(options)

    @contextlib.asynccontextmanager
    async def lifespan(_: FastAPI) -> AsyncIterator[None]:
        watching = asyncio.create_task(versions.watch())
        on_ready()
        yield
        watching.cancel()
        explanations.close()

    app = FastAPI(
        title="bert-tf",
        version=__version__,
        lifespan=lifespan,
        docs_url=None,  # Both viewers load their scripts from a CDN.
        redoc_url=None,
        redirect_slashes=False,
        responses={"default": {"model": replies.Error, "description": "A refusal."}},
    )
    app.add_middleware(Supervisor, metrics=metrics, progress=progress)

    @app.exception_handler(HTTPException)
    async def refuse(_: Request, refusal: HTTPException) -> Response:
        index = getattr(refusal, "index", None)
        return replies.error_reply(refusal.status_code, refusal.detail, refusal.headers, index)

    @app.post(
        "/predict",
        dependencies=guarded,
        response_model=replies.prediction_schema(target, reviewed),
        openapi_extra=_request_body(requests.PredictRequest),
    )
    async def predict(request: Request) -> Response:
        """Answer for one text, or a batch."""
        examples, is_batch = await reader.to_predict(request)
        served = versions.current
        predictor, target = served.predictor, served.predictor.task.target
        outputs = np.stack(await _unless_left(request, served.batcher.submit(examples)))
        if not is_batch and np.isnan(outputs).any():
            raise requests.nothing_left()
        answers = replies.answers(target, outputs)
        if reviewed:
            doubtful = predictor.answer_columns(outputs, options.min_confidence)["needs_review"]
            for answer, needs_review in zip(answers, doubtful.tolist(), strict=True):
                answer["needs_review"] = needs_review
        metrics.count_answers(target, outputs)
        reply: dict[str, Any] = {"predictions": answers} if is_batch else answers[0]
        if served.version is None:
            return JSONResponse(reply)
        header = {"X-Model-Version": str(served.version)}
        return JSONResponse(reply | {"model_version": served.version}, headers=header)

    @app.post(
        "/explain", dependencies=guarded, openapi_extra=_request_body(requests.ExplainRequest)
    )
    async def explain(request: Request) -> replies.ExplanationReply:
        """Which characters drove the answer. The model must be a run folder."""
        example, label = await reader.to_explain(request)
        return await _unless_left(request, explanations.submit(example, label))

    @app.get("/model", dependencies=guarded)
    async def model() -> replies.ModelFacts:
        """What the model predicts, and the service's limits."""
        predictor = versions.current.predictor
        return replies.ModelFacts(
            **replies.target_facts(predictor.task.target),
            model_version=versions.current.version,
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
    async def health() -> replies.Status:
        """The process answers."""
        return replies.Status(status="ok")

    @app.get("/ready")
    async def ready() -> replies.Status:
        """The model is warm, and the queue has room."""
        if versions.current.batcher.is_full:
            raise requests.busy()
        return replies.Status(status="ready")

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


async def _unless_left[Answer](request: Request, work: asyncio.Future[Answer]) -> Answer:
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
