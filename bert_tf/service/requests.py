"""What a request must pass: who may call, and with what body. No refusal quotes what was sent."""

import asyncio
import codecs
import hashlib
import hmac
import itertools
from collections.abc import Iterable
from typing import Annotated, Any
from urllib.parse import urlsplit

import numpy as np
from fastapi import Depends, HTTPException, Request
from fastapi.security import HTTPAuthorizationCredentials, HTTPBearer
from pydantic import BaseModel, Field, ValidationError

from bert_tf.artifacts.task import Task
from bert_tf.errors import UsageError
from bert_tf.options.base import MAX_TEXT_CHARACTERS
from bert_tf.options.serve import API_KEY_VARIABLE, ServeOptions, is_loopback

Example = tuple[str, ...]  # A text, then a pair model's second text.

_LARGEST_BODIES_AT_ONCE = 64
# A long list of wrong values makes one error, not one each.
_Texts = Annotated[list[str | None], Field(fail_fast=True)]
_Credentials = Annotated[HTTPAuthorizationCredentials | None, Depends(HTTPBearer(auto_error=False))]


def access_checks(options: ServeOptions) -> list[Any]:
    """For every route that uses or describes the model: the key, or else a local caller."""
    if not options.api_key:
        return [Depends(_require_local)] if options.local_only else []
    expected = _digest(options.api_key)

    async def require_key(given: _Credentials) -> None:
        if not (given and hmac.compare_digest(_digest(given.credentials), expected)):
            message = "Send the API key in the header Authorization: Bearer KEY"
            raise HTTPException(401, message, {"WWW-Authenticate": "Bearer"})

    return [Depends(require_key)]


def _digest(key: str) -> bytes:
    """Digests have one length, so the time to compare them does not tell the key's."""
    return hashlib.sha256(key.encode()).digest()


async def _require_local(request: Request) -> None:
    """Any website can make a browser post to loopback, or point its own domain name there."""
    host = _host_name("//" + request.headers.get("host", ""))
    origin = _host_name(request.headers.get("origin", "//localhost"))
    # A name without a dot, such as a proxy's name for its upstream, is no website's.
    if not is_loopback(origin) or ("." in host and not is_loopback(host)):
        raise HTTPException(
            403,
            "This service answers only local callers. For others, start it with "
            f"{API_KEY_VARIABLE} or --allow_anonymous",
        )


def _host_name(url: str) -> str:
    try:
        return urlsplit(url).hostname or ""
    except ValueError:
        raise HTTPException(400, "The Host or Origin header is not valid") from None


class _OneText(BaseModel):
    text: str | None = Field(None, examples=["味道不错"])
    text_b: str | None = Field(None, description="The second text, for a pair model.")


class ExplainRequest(_OneText):
    label: str | None = Field(
        None,
        description="The class or tag to explain, or with several label columns, COLUMN or "
        "COLUMN=LABEL. The default is the answer, its likeliest tag, or its first column.",
    )


class PredictRequest(_OneText):
    """Give `text`, or `texts` for a batch."""

    texts: _Texts | None = None
    texts_b: _Texts | None = Field(None, description="The second texts, for a pair model.")


class Refusal(HTTPException):
    """Of one text. In a batch, it has an `index`."""

    def __init__(self, status: int, message: str, index: int | None) -> None:
        super().__init__(status, message if index is None else f"{message} (at index {index})")
        self.index = index


class RequestReader:
    def __init__(self, options: ServeOptions, task: Task) -> None:
        self._options, self._pair, self._target = options, task.text.pair, task.target
        self._bytes_held = 0  # Of all the bodies that are still arriving.

    async def to_explain(self, request: Request) -> tuple[Example, str | None]:
        """The example, and the label that was asked about."""
        body = _parsed(await self._receive(request), ExplainRequest)
        example, label = self._single(body), body.label or None
        try:
            self._target.explained(np.zeros(self._target.width), label)
        except UsageError:
            message = '"label" is not one of this model\'s. Leave it out, or see GET /model'
            raise HTTPException(400, message) from None
        return example, label

    async def to_predict(self, request: Request) -> tuple[list[Example], bool]:
        """The examples, and whether they came as a batch."""
        body = _parsed(await self._receive(request), PredictRequest)
        if body.texts is None and body.texts_b is None:
            return [self._single(body)], False
        if body.text is not None or body.text_b is not None:
            raise HTTPException(400, 'Give "text" and "text_b", or "texts" and "texts_b"; not both')
        if len(body.texts or ()) > (limit := self._options.max_batch_size):
            raise HTTPException(413, f"A request holds at most {limit} texts")
        return self._examples(body.texts or [], body.texts_b, "texts_b"), True

    def _single(self, body: _OneText) -> Example:
        second = None if body.text_b is None else [body.text_b]
        return self._examples([body.text], second, "text_b")[0]

    def _examples(self, texts: list, texts_b: list | None, name_b: str) -> list[Example]:
        def refuse_first(faults: Iterable[bool], status: int, message: str) -> None:
            for index in itertools.compress(itertools.count(), faults):
                raise Refusal(status, message, index if name_b == "texts_b" else None)

        if not texts:
            raise HTTPException(400, "No text provided")
        refuse_first((not (text and text.strip()) for text in texts), 400, "No text provided")
        if not self._pair and texts_b is not None:
            raise HTTPException(400, f'This model takes single texts. Leave out "{name_b}"')
        if self._pair:
            message = f'This model takes pairs. Give each second text in "{name_b}"'
            if texts_b is None or len(texts_b) != len(texts):
                raise HTTPException(400, message)
            refuse_first((text is None for text in texts_b), 400, message)
        examples = list(zip(*([texts] if texts_b is None else [texts, texts_b]), strict=True))
        too_long = (max(map(len, example)) > MAX_TEXT_CHARACTERS for example in examples)
        refuse_first(too_long, 413, f"A text holds at most {MAX_TEXT_CHARACTERS} characters")
        return examples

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


def _parsed[Body: _OneText](body: bytearray, schema: type[Body]) -> Body:
    try:
        # Notepad and PowerShell put a byte-order mark before UTF-8.
        return schema.model_validate_json(body.removeprefix(codecs.BOM_UTF8) or b"{}")
    except ValidationError as error:
        place = error.errors(include_input=False)[0]["loc"]
    if not place:
        raise HTTPException(400, 'The body must be a JSON object in UTF-8, such as {"text": "…"}')
    kind = "a list of strings" if place[0] in ("texts", "texts_b") else "a string"
    raise Refusal(400, f'"{place[0]}" must be {kind}', int(place[1]) if place[1:] else None)
