"""The parts of the encoder. Activations are flat, [tokens, hidden], except inside attention."""

import math
from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from bert_tf.modeling.config import BertConfig
from bert_tf.modeling.dropout import Dropout

MASKED = -1e9  # Only ever added in float32, so it cannot overflow float16.


def gelu(values: Any) -> Any:
    # Written with erf: the stock op emits Erfc, which ONNX lacks.
    return 0.5 * values * (1.0 + ops.erf(values * (1 / math.sqrt(2))))


_ACTIVATIONS = {
    "gelu": gelu,
    "gelu_new": lambda values: ops.gelu(values, approximate=True),
    "relu": ops.relu,
}


def random_initializer(config: BertConfig) -> Any:
    # With a plain integer seed, Keras would give every tensor the same draw.
    draws = keras.random.SeedGenerator(0)
    return keras.initializers.TruncatedNormal(stddev=config.initializer_range, seed=draws)


def dense(inputs: int, units: int, initializer: Any, dtype: Any, name: str) -> keras.layers.Dense:
    layer = keras.layers.Dense(units, kernel_initializer=initializer, dtype=dtype, name=name)
    layer.build((None, inputs))
    return layer


class LayerNorm(keras.layers.Layer):
    """Layer normalisation, computed in float32 whatever the precision."""

    def __init__(self, config: BertConfig, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
        self.epsilon = config.layer_norm_eps
        shape = (config.hidden_size,)
        self.gamma = self.add_weight(shape, "ones", name="gamma", autocast=False)
        self.beta = self.add_weight(shape, "zeros", name="beta", autocast=False)
        self.built = True

    def call(self, values: Any) -> Any:
        values = ops.cast(values, "float32")
        centred = values - ops.mean(values, axis=-1, keepdims=True)
        variance = ops.mean(ops.square(centred), axis=-1, keepdims=True)
        normal = centred * ops.rsqrt(variance + self.epsilon)
        return ops.cast(normal * self.gamma + self.beta, self.compute_dtype)


class Embeddings(keras.layers.Layer):
    def __init__(self, config: BertConfig, initializer: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)

        # Tables stay float32: casting one would cost more than looking up in it.
        def table(rows: int, name: str) -> keras.Variable:
            shape = (rows, config.hidden_size)
            return self.add_weight(shape, initializer, name=name, autocast=False)

        self.words = table(config.vocab_size, "word_embeddings")
        self.positions = table(config.max_position_embeddings, "position_embeddings")
        self.segments = table(config.type_vocab_size, "token_type_embeddings")
        self.norm = LayerNorm(config, dtype=self.dtype_policy, name="norm")
        self.position_offset = config.position_offset
        self.built = True

    def call(self, inputs: Mapping[str, Any], position_ids: Any) -> Any:
        def look_up(table: keras.Variable, ids: Any) -> Any:
            return ops.take(table, ops.reshape(ids, (-1,)), axis=0)

        if "word_embeddings" in inputs:
            words = ops.cast(inputs["word_embeddings"], "float32")
            words = ops.reshape(words, (-1, self.words.shape[1]))
        else:
            words = look_up(self.words, inputs["input_ids"])
        positions = look_up(self.positions, position_ids + self.position_offset)
        return self.norm(words + positions + look_up(self.segments, inputs["segment_ids"]))


class TransformerLayer(keras.layers.Layer):
    def __init__(self, config: BertConfig, initializer: Any, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        hidden, inner, policy = config.hidden_size, config.intermediate_size, self.dtype_policy
        self.heads = config.num_attention_heads
        self.head_size = hidden // self.heads
        self.activation = _ACTIVATIONS[config.hidden_act]
        self.query = dense(hidden, hidden, initializer, policy, "query")
        self.key = dense(hidden, hidden, initializer, policy, "key")
        self.value = dense(hidden, hidden, initializer, policy, "value")
        self.attention_output = dense(hidden, hidden, initializer, policy, "attention_output")
        self.attention_norm = LayerNorm(config, dtype=policy, name="attention_norm")
        self.intermediate = dense(hidden, inner, initializer, policy, "intermediate")
        self.output_dense = dense(inner, hidden, initializer, policy, "output")
        self.output_norm = LayerNorm(config, dtype=policy, name="output_norm")
        self.built = True

    def attend(self, hidden: Any, bias: Any, dropout: Dropout) -> tuple[Any, Any]:
        """Returns the context, [tokens, hidden], and the weights, [rows, heads, width, width]."""
        width = ops.shape(bias)[-1]

        def by_head(values: Any) -> Any:  # [rows, heads, width, head_size]
            values = ops.reshape(values, (-1, width, self.heads, self.head_size))
            return ops.transpose(values, (0, 2, 1, 3))

        query = by_head(self.query(hidden) * self.head_size**-0.5)
        key, value = by_head(self.key(hidden)), by_head(self.value(hidden))
        scores = ops.matmul(query, ops.transpose(key, (0, 1, 3, 2)))
        weights = ops.softmax(ops.cast(scores, "float32") + bias)
        context = ops.matmul(dropout(ops.cast(weights, self.compute_dtype)), value)
        context = ops.transpose(context, (0, 2, 1, 3))
        return ops.reshape(context, (-1, self.heads * self.head_size)), weights

    def transform(self, hidden: Any, context: Any, dropout: Dropout) -> Any:
        """The rest of the layer, in which tokens do not meet."""
        hidden = self.attention_norm(hidden + dropout(self.attention_output(context)))
        inner = self.activation(self.intermediate(hidden))
        return self.output_norm(hidden + dropout(self.output_dense(inner)))
