"""The bodies of requests and replies. No refusal quotes what the caller sent."""

import asyncio
from typing import Annotated, TypeVar

from fastapi import HTTPException, Request
from pydantic import BaseModel, Field, ValidationError

from bert_tf.options.base import MAX_TEXT_CHARACTERS
from bert_tf.options.serve import ServeOptions

Example = tuple[str, ...]  # A text, then a pair model's second text.

_LARGEST_BODIES_AT_ONCE = 64
# A long list of wrong values makes one error, not one each.
_Texts = Annotated[list[str | None], Field(fail_fast=True)]


class ExplainRequest(BaseModel):
    text: str | None = Field(None, examples=["味道不错"])
    text_b: str | None = Field(None, description="The second text, for a pair model.")


class PredictRequest(ExplainRequest):
    """Give `text`, or `texts` for a batch."""

    texts: _Texts | None = None
    texts_b: _Texts | None = Field(None, description="The second texts, for a pair model.")


class Prediction(BaseModel):
    """In a batch, a text of which cleaning leaves nothing has null for all three."""

    sentiment: str | None = Field(description="The most probable label.")
    confidence: float | None = Field(description="Its calibrated probability.")
    probabilities: dict[str, float] | None = Field(description="By label, in label-id order.")
    needs_review: bool = Field(False, description="Present only with --min_confidence.")


class Predictions(BaseModel):
    predictions: list[Prediction]


class SpanReply(BaseModel):
    text: str
    score: float = Field(description="Positive supports the label; negative speaks against it.")


class ExplanationReply(BaseModel):
    sentiment: str
    confidence: float
    segments: list[list[SpanReply]] = Field(
        description="For each text, spans that join to give it."
    )


class ModelFacts(BaseModel):
    labels: list[str]
    pair: bool
    form: str = Field(examples=["onnx, int8"])
    max_seq_length: int
    can_explain: bool
    min_confidence: float | None
    max_batch_size: int
    max_body_bytes: int


class Status(BaseModel):
    status: str


class Error(BaseModel):
    error: str


Body = TypeVar("Body", bound=ExplainRequest)


class RequestReader:
    def __init__(self, options: ServeOptions, pair: bool) -> None:
        self._options, self._pair = options, pair
        self._bytes_held = 0  # Of all the bodies that are still arriving.

    async def one(self, request: Request) -> Example:
        body = _parsed(await self._receive(request), ExplainRequest)
        return self._single(body)

    async def one_or_many(self, request: Request) -> tuple[list[Example], bool]:
        """The examples, and whether they came as a batch."""
        body = _parsed(await self._receive(request), PredictRequest)
        if body.texts is None and body.texts_b is None:
            return [self._single(body)], False
        if body.text is not None or body.text_b is not None:
            raise HTTPException(400, 'Give "text" and "text_b", or "texts" and "texts_b"; not both')
        if len(body.texts or ()) > (limit := self._options.max_batch_size):
            raise HTTPException(413, f"A request holds at most {limit} texts")
        return self._examples(body.texts or [], body.texts_b, "texts_b"), True

    def _single(self, body: ExplainRequest) -> Example:
        second = None if body.text_b is None else [body.text_b]
        return self._examples([body.text], second, "text_b")[0]

    def _examples(self, texts: list, texts_b: list | None, name_b: str) -> list[Example]:
        if not texts or not all(text and text.strip() for text in texts):
            raise HTTPException(400, "No text provided")
        if not self._pair and texts_b is not None:
            raise HTTPException(400, f'This model takes single texts. Leave out "{name_b}"')
        if self._pair and (texts_b is None or len(texts_b) != len(texts) or None in texts_b):
            raise HTTPException(400, f'This model takes pairs. Give each second text in "{name_b}"')
        segments = [texts] if texts_b is None else [texts, texts_b]
        if any(len(text) > MAX_TEXT_CHARACTERS for segment in segments for text in segment):
            raise HTTPException(413, f"A text holds at most {MAX_TEXT_CHARACTERS} characters")
        return list(zip(*segments, strict=True))

    async def _receive(self, request: Request) -> bytearray:
        self._check_size(int(request.headers.get("content-length", 0)))
        body = bytearray()
        try:
            async with asyncio.timeout(self._options.client_timeout):
                async for chunk in request.stream():
                    body += chunk
                    self._bytes_held += len(chunk)
                    self._check_size(len(body))  # A chunked body declares no length.
                    if self._bytes_held > _LARGEST_BODIES_AT_ONCE * self._options.max_body_bytes:
                        raise busy()
        except TimeoutError:
            headers = {"Connection": "close"}
            raise HTTPException(408, "The request did not arrive in time", headers) from None
        finally:
            self._bytes_held -= len(body)
        return body

    def _check_size(self, size: int) -> None:
        if size > (limit := self._options.max_body_bytes):
            raise HTTPException(413, f"A request holds at most {limit} bytes")


def nothing_left() -> HTTPException:
    return HTTPException(400, "No text provided: cleaning leaves nothing of it")


def busy() -> HTTPException:
    return HTTPException(503, "The service is busy. Try again shortly", {"Retry-After": "1"})


def _parsed(body: bytearray, schema: type[Body]) -> Body:
    try:
        return schema.model_validate_json(body or b"{}")
    except ValidationError as error:
        place = error.errors(include_input=False)[0]["loc"]
    if not place:
        raise HTTPException(400, 'The body must be a JSON object in UTF-8, such as {"text": "…"}')
    kind = "a list of strings" if place[0] in ("texts", "texts_b") else "a string"
    raise HTTPException(400, f'"{place[0]}" must be {kind}')
