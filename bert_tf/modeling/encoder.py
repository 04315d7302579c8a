"""The BERT encoder, for padded and packed batches alike."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from bert_tf.modeling.config import BertConfig
from bert_tf.modeling.dropout import Dropout, is_static
from bert_tf.modeling.layers import MASKED, Embeddings, TransformerLayer, dense, random_initializer


class BertEncoder(keras.Model):
    """Takes a dict of int32 tensors and returns a dict.

    A padded batch is Google's `input_ids`, `input_mask` and `segment_ids`, each [rows, width].
    In a packed batch, `input_mask` numbers the examples of a row from 1, `position_ids` restart
    with each example, and `starts`, [examples], gives each [CLS] as an index into the flat rows.
    `word_embeddings`, [rows, width, hidden], if given, stands in for looking up `input_ids`.

    The result has `pooled_output`, [examples, hidden], and, unless `pooled_only`,
    `last_hidden_state`, [rows, width, hidden]. `hidden_states` (the embeddings, then each layer)
    and `attentions` come on request. In `training`, dropout draws from the generator `seeds`.
    """

    def __init__(self, config: BertConfig, initializer: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.config = config
        policy = self.dtype_policy
        initializer = initializer or random_initializer(config)
        self.embeddings = Embeddings(config, initializer, dtype=policy, name="embeddings")
        self.transformer_layers = [
            TransformerLayer(config, initializer, dtype=policy, name=f"layer_{index}")
            for index in range(config.num_hidden_layers)
        ]
        self.pooler = dense(config.hidden_size, config.hidden_size, initializer, policy, "pooler")
        self.built = True

    def freeze(self, layers: int) -> None:
        """The embeddings and the lowest `layers` layers."""
        self.embeddings.trainable = False
        for layer in self.transformer_layers[:layers]:
            layer.trainable = False

    def call(
        self,
        inputs: Mapping[str, Any],
        training: bool = False,
        seeds: Any = None,
        pooled_only: bool = False,
        output_hidden_states: bool = False,
        output_attentions: bool = False,
    ) -> dict[str, Any]:
        config, dtype = self.config, self.compute_dtype
        rows, width = ops.shape(inputs["input_ids"])
        if "starts" in inputs:
            position_ids, starts = inputs["position_ids"], inputs["starts"]
        else:
            position_ids = ops.cumsum(ops.ones_like(inputs["input_ids"]), axis=1) - 1
            starts = ops.arange(rows, dtype="int32") * width

        def dropout_for(rate: float, *shape: Any) -> Dropout:
            return Dropout(
                rate if training else 0, shape, dtype, seeds, is_static(inputs["input_ids"])
            )

        dropout = dropout_for(config.hidden_dropout_prob, rows * width, config.hidden_size)
        attention_dropout = dropout_for(
            config.attention_probs_dropout_prob, rows, config.num_attention_heads, width, width
        )
        bias = _attention_bias(inputs["input_mask"])
        hidden = dropout(self.embeddings(inputs, position_ids))
        states, attentions = [hidden], []
        for layer in self.transformer_layers:
            context, weights = layer.attend(hidden, bias, attention_dropout)
            if pooled_only and layer is self.transformer_layers[-1]:
                # Nothing reads the other tokens from here on.
                hidden, context = (ops.take(x, starts, axis=0) for x in (hidden, context))
                dropout = dropout_for(config.hidden_dropout_prob, *ops.shape(hidden))
            hidden = layer.transform(hidden, context, dropout)
            states.append(hidden)
            attentions.append(weights)

        first_tokens = hidden if pooled_only else ops.take(hidden, starts, axis=0)
        outputs = {"pooled_output": ops.tanh(self.pooler(first_tokens))}
        if not pooled_only:
            states = [ops.reshape(x, (rows, width, config.hidden_size)) for x in states]
            outputs["last_hidden_state"] = states[-1]
            if output_hidden_states:
                outputs["hidden_states"] = states
        if output_attentions:
            outputs["attentions"] = attentions
        return outputs


def _attention_bias(input_mask: Any) -> Any:
    """[rows, 1, width, width]: a token sees its own example. Padding sees its row's first."""
    queries = ops.expand_dims(ops.maximum(input_mask, 1), (1, 3))
    keys = ops.expand_dims(input_mask, (1, 2))
    return ops.cast(ops.not_equal(queries, keys), "float32") * MASKED
