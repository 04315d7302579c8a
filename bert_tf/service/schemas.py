"""The bodies of requests and replies, which also make the OpenAPI description."""

from typing import Annotated

from pydantic import BaseModel, Field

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
    sentiment: str = Field(description="The most probable label.")
    confidence: float = Field(description="Its calibrated probability.")
    probabilities: dict[str, float] = Field(description="By label, in label-id order.")
    needs_review: bool = Field(False, description="Present only with --min_confidence.")


class Predictions(BaseModel):
    predictions: list[Prediction]


class Span(BaseModel):
    text: str
    score: float = Field(description="Positive supports the label; negative speaks against it.")


class Explanation(BaseModel):
    sentiment: str
    confidence: float
    segments: list[list[Span]] = Field(description="For each text, spans that join to give it.")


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
