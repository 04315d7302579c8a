"""The encoder with a head and its logits. Heads are small, so they stay in float32."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from bert_tf.modeling.config import BertConfig
from bert_tf.modeling.dropout import Dropout, is_static
from bert_tf.modeling.encoder import BertEncoder
from bert_tf.modeling.kernels import PLAIN, Kernels
from bert_tf.modeling.layers import dense
from bert_tf.modeling.tokens import MASKED

LSTM_UNITS, LSTM_DROPOUT, ATTENTION_UNITS = 128, 0.3, 128


def by_example(hidden: Any, inputs: Mapping[str, Any]) -> tuple[Any, Any]:
    """[rows, width, hidden] -> [examples, longest, hidden], and which of those tokens are real."""
    if "starts" not in inputs:
        return hidden, inputs["input_mask"] > 0
    rows, width, size = ops.shape(hidden)
    lengths = ops.maximum(inputs["lengths"], 1)  # So that a filler has a token to attend to.
    longest = width if isinstance(width, int) else ops.max(lengths)  # Static shapes stay static.
    offsets = ops.expand_dims(ops.arange(longest, dtype="int32"), 0)
    places = ops.minimum(ops.expand_dims(inputs["starts"], 1) + offsets, rows * width - 1)
    tokens = ops.take(ops.reshape(hidden, (-1, size)), places, axis=0)
    return tokens, offsets < ops.expand_dims(lengths, 1)


def _at(values: Any, places: Any) -> Any:
    """[examples, longest, size] at each example's own `places`, [examples, any]."""
    examples, longest, size = ops.shape(values)
    firsts = ops.expand_dims(ops.arange(examples, dtype="int32") * longest, 1)
    return ops.take(ops.reshape(values, (-1, size)), firsts + places, axis=0)


class BiLstmHead(keras.layers.Layer):
    """Two bidirectional LSTM layers, pooled by their final states or by additive attention.

    The LSTMs need no mask: the backward ones read each example reversed within its own length, so
    in both directions padding comes only after the last real token.
    """

    size = 2 * LSTM_UNITS

    def __init__(self, input_size: int, attention: bool, dropout: float, seed: int) -> None:
        super().__init__(dtype="float32", name="head")
        self.dropout = dropout
        draws = keras.random.SeedGenerator(seed)
        glorot = keras.initializers.GlorotUniform(seed=draws)

        def lstm(size: int) -> keras.layers.LSTM:
            layer = keras.layers.LSTM(
                LSTM_UNITS,
                kernel_initializer=glorot,
                recurrent_initializer=keras.initializers.Orthogonal(seed=draws),
                return_sequences=True,
                use_cudnn=False,  # Its ops would tie an export to a GPU.
                dtype="float32",
            )
            layer.build((None, None, size))
            return layer

        self.forwards = [lstm(input_size), lstm(self.size)]
        self.backwards = [lstm(input_size), lstm(self.size)]
        self.scorers = []
        if attention:
            self.scorers = [
                dense(self.size, ATTENTION_UNITS, glorot, "float32", "attention_hidden"),
                dense(ATTENTION_UNITS, 1, glorot, "float32", "attention_score"),
            ]
        self.built = True

    def pool(self, tokens: Any, real: Any, training: bool, seeds: Any) -> tuple[Any, Any]:
        """[examples, size], and any attention weights, [examples, longest]."""
        last = ops.sum(ops.cast(real, "int32"), axis=1, keepdims=True) - 1
        reverse = ops.maximum(last - ops.arange(ops.shape(real)[1], dtype="int32"), 0)
        states = tokens
        for index, (forward, backward) in enumerate(
            zip(self.forwards, self.backwards, strict=True)
        ):
            rate = self.dropout if training and index else 0
            states = Dropout(rate, ops.shape(states), "float32", seeds, is_static(states))(states)
            onward, back = forward(states), backward(_at(states, reverse))
            states = ops.concatenate([onward, _at(back, reverse)], axis=2)
        if not self.scorers:
            return _at(ops.concatenate([onward, back], axis=2), last)[:, 0], None
        scores = self.scorers[1](ops.tanh(self.scorers[0](states)))[:, :, 0]
        weights = ops.softmax(ops.where(real, scores, MASKED))
        return ops.sum(states * ops.expand_dims(weights, 2), axis=1), weights

    def named_variables(self) -> dict[str, keras.Variable]:
        parts = {scorer.name: scorer for scorer in self.scorers}
        for way, layers in (("forward", self.forwards), ("backward", self.backwards)):
            parts |= {f"lstm_{index}/{way}": layer for index, layer in enumerate(layers)}
        return {f"{scope}/{v.name}": v for scope, part in parts.items() for v in part.weights}


POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}


class BertClassifier(keras.Model):
    """Takes what `BertEncoder` takes and returns float32 logits, [examples, classes].

    The `dense` head is Google's: [CLS], the pooler with its tanh, dropout, the last layer.
    `seed` draws the new layers. `initializer="zeros"` saves drawing an encoder that will be loaded.
    """

    def __init__(
        self,
        config: BertConfig,
        num_labels: int,
        precision: str = "float32",
        head: str = "dense",
        seed: int = 0,
        initializer: Any = None,
        lstm_dropout: float | None = None,
    ) -> None:
        super().__init__(dtype=POLICIES[precision], autocast=False, name="classifier")
        self.config = config
        self.num_labels = num_labels
        self.encoder = BertEncoder(config, initializer, dtype=self.dtype_policy, name="bert")
        self.head = None
        if head != "dense":
            rate = LSTM_DROPOUT if lstm_dropout is None else lstm_dropout
            self.head = BiLstmHead(config.hidden_size, head == "bilstm_attention", rate, seed)
            self.encoder.pooler.trainable = False
        draws = keras.initializers.TruncatedNormal(stddev=config.initializer_range, seed=seed)
        size = self.head.size if self.head else config.hidden_size
        # float32, so that low precision does not round the probabilities that users see.
        self.logits = dense(size, num_labels, draws, "float32", "logits")
        self.built = True

    def call(
        self,
        inputs: Mapping[str, Any],
        training: bool = False,
        seeds: Any = None,
        kernels: Kernels = PLAIN,
    ) -> Any:
        features, _ = self.features(inputs, training, seeds, kernels)
        rate = self.head.dropout if self.head else self.config.hidden_dropout_prob
        static = is_static(inputs["input_ids"])
        dropout = Dropout(rate if training else 0, ops.shape(features), "float32", seeds, static)
        return self.logits(dropout(features))

    def features(
        self,
        inputs: Mapping[str, Any],
        training: bool = False,
        seeds: Any = None,
        kernels: Kernels = PLAIN,
    ) -> tuple[Any, Any]:
        """What the last layer reads, and the attention head's weights (else None)."""
        encoded = self.encoder(
            inputs, training=training, seeds=seeds, kernels=kernels, pooled_only=not self.head
        )
        if not self.head:
            return ops.cast(encoded["pooled_output"], "float32"), None
        tokens, real = by_example(ops.cast(encoded["last_hidden_state"], "float32"), inputs)
        return self.head.pool(tokens, real, training, seeds)
