"""Which of the typed characters drove a run's answer, and where its attention went."""

import dataclasses
import itertools
from collections.abc import Mapping

import numpy as np
import pandas as pd
import tensorflow as tf

from bert_tf.analysis.alignment import NOWHERE, Aligner, Alignment
from bert_tf.analysis.answers import Span
from bert_tf.artifacts.stored_model import StoredModel
from bert_tf.artifacts.target import Explained, Target
from bert_tf.errors import UsageError
from bert_tf.inference.predictor import checked_segments
from bert_tf.modeling.classifier import BertClassifier
from bert_tf.modeling.heads import ExitsHead
from bert_tf.modeling.tokens import MASKED
from bert_tf.options.explain import ExplainOptions
from bert_tf.progress import Progress
from bert_tf.text.library_engine import LibraryEncoder
from bert_tf.training.devices import inference_failures_explained, usable_precision
from bert_tf.training.run import Run, open_run

_PADDED = {
    name: tf.TensorSpec([None, None], tf.int32)
    for name in ("input_ids", "input_mask", "segment_ids")
}

_MOST_STEPS, _FEWEST_STEPS = 32, 8
_TOKENS_A_CALL = 1536  # Longer texts get fewer steps, to keep within this.
_TOKENS_AT_ONCE = 512  # The backward pass holds every layer's activations.


@dataclasses.dataclass(frozen=True, repr=False)
class Explanation:
    label: str
    confidence: float | None  # None for a number.
    segments: list[list[Span]]  # One list a text. Joined, its spans give what was typed.
    pooling: list[list[Span]] | None = None  # The same, with the attention head's weights.
    # If asked for: how much each token (a row) attends to each other.
    attention: pd.DataFrame | None = dataclasses.field(default=None, compare=False)

    def __repr__(self) -> str:
        spans = sorted(itertools.chain(*self.segments), key=lambda span: -span.score)
        strongest = [span.text[:20] for span in spans[:3] if span.score > 0]
        sure = "" if self.confidence is None else f", confidence={self.confidence:.4f}"
        return f"Explanation({self.label!r}{sure}, for={strongest})"


class Explainer:
    """Loads a run and traces its graphs once, to explain many texts.

    Given the run's `model`, already loaded, it reads nothing from the run's folder.
    """

    def __init__(
        self, run: StoredModel, precision: str = "auto", *, model: BertClassifier | None = None
    ) -> None:
        if model is None:
            model = Run.of(run).load_model(usable_precision(precision, run.metadata.precision))
        self._task, self._config = run.task, model.config
        self._encoder = LibraryEncoder(run.task.text)
        self._align = Aligner(self._encoder)
        self._attribute = IntegratedGradients(model, run.task.target)
        # Pre-training has taught the model to read the mask as "some word was here".
        self._blank_id = run.task.text.vocabulary.mask_id

        def answer(inputs: Mapping[str, tf.Tensor]) -> tuple[tf.Tensor, tf.Tensor | None]:
            if isinstance(model.head, ExitsHead):
                return model(inputs), None
            features, pooling = model.features(inputs)
            return model.logits(features), pooling

        def attention(inputs: Mapping[str, tf.Tensor]) -> list[tf.Tensor]:
            return model.encoder(inputs, output_attentions=True)["attentions"]

        traced = tf.function(input_signature=[_PADDED], autograph=False)
        self._answer, self._attention = traced(answer), traced(attention)

    @inference_failures_explained()
    def explain(
        self,
        text: str,
        text_b: str | None = None,
        steps: int | None = None,
        label: str | None = None,
    ) -> Explanation:
        """`label` is the class, tag or label column to explain, if not the answer."""
        aligned = self._aligned(text, text_b)
        logits, pooling = self._answer(aligned.inputs)
        target = self._task.target
        explained = target.explained(target.activate(logits.numpy())[0], label)
        is_text = aligned.sources[:, 0] != NOWHERE
        blank_ids = np.where(is_text, self._blank_id, aligned.inputs["input_ids"][0])
        scores = self._attribute(aligned.inputs, blank_ids, explained, steps)
        return Explanation(
            explained.label,
            explained.confidence,
            _spans(aligned, scores),
            None if pooling is None else _spans(aligned, pooling.numpy()[0]),
        )

    def attention(
        self, text: str, text_b: str | None = None, *, layer: int, head: int | None = None
    ) -> pd.DataFrame:
        """[tokens, tokens]. Layers and heads count from 1. Without a head, the mean of all."""
        for name, value, most in (
            ("layer", layer, self._config.num_hidden_layers),
            ("attention_head", head, self._config.num_attention_heads),
        ):
            if value is not None and not 1 <= value <= most:
                raise UsageError(f"--{name} is {value}. For this model, give 1 to {most}.")
        inputs = self._aligned(text, text_b).inputs
        heads = self._attention(inputs)[layer - 1].numpy()[0]
        names = self._task.text.vocabulary.tokens
        tokens = [names[token] for token in inputs["input_ids"][0]]
        return pd.DataFrame(heads[head - 1] if head else heads.mean(axis=0), tokens, tokens)

    def _aligned(self, text: str, text_b: str | None) -> Alignment:
        texts = [part[0] for part in checked_segments(self._task.text, text, text_b)]
        if not self._encoder.tokenize(texts[:1])[1][0]:
            raise UsageError(
                "The text is empty, or is after cleaning: there is nothing to explain."
            )
        return self._align(texts)


class IntegratedGradients:
    """Each token's share in an answer (Sundararajan, Taly and Yan, 2017).

    Of the label's log-odds, which unlike its probability do not flatten out near certainty.
    """

    def __init__(self, model: BertClassifier, target: Target) -> None:
        self._width = target.width

        def looked_up(inputs: Mapping[str, tf.Tensor]) -> dict[str, tf.Tensor]:
            words = tf.gather(model.encoder.embeddings.words.value, inputs["input_ids"])
            terms = {"ngram_terms": model.ngrams.terms(inputs)} if model.ngrams else {}
            return {"word_embeddings": words, **terms}

        def summed(
            inputs: Mapping[str, tf.Tensor],
            blank_ids: tf.Tensor,
            output: tf.Tensor,
            is_rival: tf.Tensor,
            points: tf.Tensor,
        ) -> tf.Tensor:
            ends = looked_up(inputs)
            starts = looked_up({**inputs, "input_ids": blank_ids})
            spans = {name: ends[name] - starts[name] for name in ends}
            path = {name: starts[name] + tf.tensordot(points, spans[name][0], 0) for name in ends}
            batch = {name: tf.tile(row, [tf.size(points), 1]) for name, row in inputs.items()}
            with tf.GradientTape(watch_accessed_variables=False) as tape:
                tape.watch(path)
                logits = model(batch | path) * target.units
                rivals = tf.reduce_logsumexp(tf.where(is_rival, logits, MASKED), axis=1)
                log_odds = logits[:, output] - tf.where(tf.reduce_any(is_rival), rivals, 0.0)
            shares = {
                name: tf.reduce_sum(gradient * spans[name], axis=(0, -1))
                for name, gradient in tape.gradient(log_odds, path).items()
            }
            if not model.ngrams:
                return shares["word_embeddings"]
            is_text = tf.cast(blank_ids != inputs["input_ids"], tf.float32)[0]
            return shares["word_embeddings"] + _by_token(shares["ngram_terms"], is_text)

        signature = [
            _PADDED,
            _PADDED["input_ids"],
            tf.TensorSpec([], tf.int32),
            tf.TensorSpec([target.width], tf.bool),
            tf.TensorSpec([None], tf.float32),
        ]
        self._summed = tf.function(summed, input_signature=signature, autograph=False)

    def __call__(
        self,
        inputs: Mapping[str, tf.Tensor],
        blank_ids: np.ndarray,
        explained: Explained,
        steps: int | None = None,
    ) -> np.ndarray:
        """[tokens], for one example. They add up to the log-odds less those of `blank_ids`."""
        width = len(blank_ids)
        steps = steps or min(max(_TOKENS_A_CALL // width, _FEWEST_STEPS), _MOST_STEPS)
        points = ((np.arange(steps) + 0.5) / steps).astype(np.float32)
        size, blank = max(_TOKENS_AT_ONCE // width, 1), blank_ids[None].astype(np.int32)
        own = np.int32(explained.output), np.isin(np.arange(self._width), explained.rivals)
        parts = [
            self._summed(inputs, blank, *own, points[start : start + size]).numpy()
            for start in range(0, steps, size)
        ]
        return np.sum(parts, axis=0) / steps


def _by_token(ngram_shares: tf.Tensor, is_text: tf.Tensor) -> tf.Tensor:
    """A bigram's share is divided among those of its two tokens that are text."""
    unigrams, bigrams = tf.unstack(ngram_shares, 2, axis=1)
    firsts = bigrams * tf.math.divide_no_nan(is_text, is_text + tf.roll(is_text, -1, 0))
    return unigrams + firsts + tf.roll(bigrams - firsts, 1, 0)


def explain_text(options: ExplainOptions, progress: Progress) -> Explanation:
    explainer = Explainer(open_run(options.model, progress), options.precision)
    texts, attention = (options.text, options.text_b), None
    if options.layer:
        attention = explainer.attention(*texts, layer=options.layer, head=options.attention_head)
    return dataclasses.replace(
        explainer.explain(*texts, options.steps, options.label), attention=attention
    )


def _spans(aligned: Alignment, values: np.ndarray) -> list[list[Span]]:
    """A span for each piece that has a token, and one for each stretch that has none."""
    segments = []
    by_text = zip(aligned.pieces, aligned.by_piece(values), aligned.unread, strict=True)
    for pieces, scores, unread in by_text:
        spans: list[Span] = []
        each = (Span(piece, float(scores[i]), i not in unread) for i, piece in enumerate(pieces))
        for (scored, read), group in itertools.groupby(each, lambda x: (x.score != 0, x.read)):
            if scored:
                spans += group
            else:
                spans.append(Span("".join(span.text for span in group), 0.0, read))
        segments.append(spans)
    return segments
