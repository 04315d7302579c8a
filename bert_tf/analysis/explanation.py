"""Which of the typed characters drove a run's answer, and where its attention went."""

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
import tensorflow as tf

from bert_tf.analysis.alignment import NOWHERE, Aligner, Alignment
from bert_tf.analysis.attribution import PADDED, IntegratedGradients
from bert_tf.errors import UsageError
from bert_tf.hardware import usable_precision
from bert_tf.options.explanation import ExplainOptions
from bert_tf.progress import Progress
from bert_tf.serving.loading import open_run
from bert_tf.serving.predictor import checked_segments
from bert_tf.text.encoder import TextEncoder
from bert_tf.training.run import Run


@dataclasses.dataclass(frozen=True)
class Span:
    text: str
    score: float  # Positive supports the label. Text that the model never saw has 0.


@dataclasses.dataclass(frozen=True)
class Explanation:
    label: str
    confidence: float
    segments: list[list[Span]]  # One list a text. Joined, its spans give what was typed.
    pooling: list[list[Span]] | None = None  # The same, with the attention head's weights.
    # If asked for: how much each token (a row) attends to each other.
    attention: pd.DataFrame | None = dataclasses.field(default=None, compare=False)


class Explainer:
    """Loads a run and traces its graphs once, to explain many texts."""

    def __init__(self, run: Run, precision: str = "auto") -> None:
        self._run = run
        model = run.load_model(usable_precision(precision, run.record["precision"]))
        temperature = run.record["temperature"]
        self._align = Aligner(TextEncoder(run.task.text))
        self._attribute = IntegratedGradients(model, temperature)
        vocabulary = run.task.text.vocabulary
        # Pre-training has taught the model to read the mask as "some word was here".
        blanks = ("[MASK]", "<mask>", vocabulary.unknown)
        self._blank_id = next(vocabulary.ids[t] for t in blanks if t in vocabulary.ids)

        def answer(inputs: Mapping[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor | None]:
            features, pooling = model.features(inputs)
            return tf.nn.softmax(model.logits(features) / temperature)[0], pooling

        def attention(inputs: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
            return model.encoder(inputs, output_attentions=True)["attentions"]

        traced = tf.function(input_signature=[PADDED], autograph=False)
        self._answer, self._attention = traced(answer), traced(attention)

    def explain(
        self, text: str, text_b: str | None = None, steps: int | None = None
    ) -> Explanation:
        aligned = self._aligned(text, text_b)
        probabilities, pooling = self._answer(aligned.inputs)
        label_id = int(np.argmax(probabilities))
        is_text = aligned.sources[:, 0] != NOWHERE
        blank_ids = np.where(is_text, self._blank_id, aligned.inputs["input_ids"][0])
        scores = self._attribute(aligned.inputs, blank_ids, label_id, steps)
        return Explanation(
            self._run.task.labels[label_id],
            float(probabilities[label_id]),
            _spans(aligned, scores),
            None if pooling is None else _spans(aligned, pooling.numpy()[0]),
        )

    def attention(
        self, text: str, text_b: str | None = None, *, layer: int, head: int | None = None
    ) -> pd.DataFrame:
        """[tokens, tokens]. Layers and heads count from 1. Without a head, the mean of all."""
        config = self._run.config
        for name, value, most in (
            ("layer", layer, config.num_hidden_layers),
            ("attention_head", head, config.num_attention_heads),
        ):
            if value is not None and not 1 <= value <= most:
                raise UsageError(f"--{name} is {value}. For this model, give 1 to {most}.")
        inputs = self._aligned(text, text_b).inputs
        heads = self._attention(inputs)[layer - 1].numpy()[0]
        names = self._run.task.text.vocabulary.tokens
        tokens = [names[token] for token in inputs["input_ids"].numpy()[0]]
        return pd.DataFrame(heads[head - 1] if head else heads.mean(axis=0), tokens, tokens)

    def _aligned(self, text: str, text_b: str | None) -> Alignment:
        texts = [part[0] for part in checked_segments(self._run.task.text, text, text_b)]
        if not texts[0].strip():
            raise UsageError("The text is empty, so there is nothing to explain.")
        return self._align(texts)


def explain_text(options: ExplainOptions, progress: Progress) -> Explanation:
    explainer = Explainer(open_run(options.model, progress), options.precision)
    texts, attention = (options.text, options.text_b), None
    if options.layer:
        attention = explainer.attention(*texts, layer=options.layer, head=options.attention_head)
    return dataclasses.replace(explainer.explain(*texts, options.steps), attention=attention)


def _spans(aligned: Alignment, values: np.ndarray) -> list[list[Span]]:
    """A span for each piece that has a token, and one for each stretch that has none."""
    segments = []
    for pieces, scores in zip(aligned.pieces, aligned.by_piece(values), strict=True):
        spans = []
        scored = zip(pieces, scores.tolist(), strict=True)
        for unseen, group in itertools.groupby(scored, lambda pair: pair[1] == 0):
            if unseen:
                spans.append(Span("".join(piece for piece, _ in group), 0.0))
            else:
                spans += itertools.starmap(Span, group)
        segments.append(spans)
    return segments
