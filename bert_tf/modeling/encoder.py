"""The BERT encoder, for padded and packed batches alike."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
from keras import ops

from bert_tf.modeling.config import BertConfig
from bert_tf.modeling.dropout import Dropout, is_static
from bert_tf.modeling.kernels import PLAIN, Kernels
from bert_tf.modeling.layers import Embeddings, TransformerLayer, dense, random_initializer
from bert_tf.modeling.tokens import AllTokens, RealTokens, mask_of


class BertEncoder(keras.Model):
    """Takes a dict of int32 tensors and returns a dict.

    A padded batch is Google's `input_ids`, `input_mask` and `segment_ids`, each [rows, width].
    In a packed batch, `input_mask` numbers the examples of a row from 1, `position_ids` restart
    with each example, and `starts`, [examples], gives each [CLS] as an index into the flat rows.
    `word_embeddings`, [rows, width, hidden], if given, stands in for looking up `input_ids`,
    and `word_offsets`, of that shape, is added to what is looked up.

    The result has `pooled_output`, [examples, hidden], and, unless `pooled_only`,
    `last_hidden_state`, [rows, width, hidden]. `hidden_states` (the embeddings, then each layer)
    and `attentions` come on request. With `only_at`, indexes into the flat rows, the result is just
    `hidden_at`, [those, hidden]. In `training`, dropout draws from the generator `seeds`.

    `after_layer` is given each layer's output, [rows, width, hidden], and may say which examples
    go on. Where shapes may vary, the others cost nothing from there.
    """

    def __init__(self, config: BertConfig, initializer: Any = None, **kwargs: Any) -> None:
        super().__init__(autocast=False, **kwargs)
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

    def layerwise_rate_decay(self, bottom: float) -> dict[int, float]:
        """By variable's id: from 1 for the top layer, by equal factors, to the embeddings'."""
        from_top: list[keras.Layer] = [*reversed(self.transformer_layers), self.embeddings]
        return {
            id(variable): bottom ** (depth / (len(from_top) - 1))
            for depth, layer in enumerate(from_top)
            for variable in layer.weights
        }

    def call(
        self,
        inputs: Mapping[str, Any],
        training: bool = False,
        seeds: Any = None,
        kernels: Kernels = PLAIN,
        pooled_only: bool = False,
        only_at: Any = None,
        after_layer: Callable[[Any], Any] | None = None,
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

        static, heads = is_static(inputs["input_ids"]), config.num_attention_heads
        mask, layout = inputs["input_mask"], (heads, config.hidden_size // heads)
        tokens = AllTokens(mask, *layout) if static else RealTokens(mask, *layout, kernels)

        def dropout_for(rate: float, *shape: Any) -> Dropout:
            return Dropout(rate if training else 0, shape, dtype, seeds, static)

        dropout = dropout_for(config.hidden_dropout_prob, tokens.count, config.hidden_size)
        attention_dropout = dropout_for(
            config.attention_probs_dropout_prob, rows, heads, width, width
        )
        hidden = dropout(self.embeddings.embed(inputs, position_ids, tokens))
        states, attentions = [hidden], []
        wanted = starts if pooled_only else only_at
        for layer in self.transformer_layers:
            context, weights = layer.attend(hidden, tokens, attention_dropout, kernels)
            if wanted is not None and layer is self.transformer_layers[-1]:
                # Nothing reads the other tokens from here on.
                hidden, context = tokens.at(hidden, wanted), tokens.at(context, wanted)
                dropout = dropout_for(config.hidden_dropout_prob, *ops.shape(hidden))
            hidden = layer.transform(hidden, context, dropout, kernels)
            states.append(hidden)
            attentions.append(weights)
            goes_on = after_layer(tokens.to_rows(hidden)) if after_layer else None
            if goes_on is not None and not static:
                earlier, tokens = tokens, RealTokens(mask_of(inputs, goes_on), *layout, kernels)
                places = ops.arange(rows * width, dtype="int32")
                hidden = earlier.at(hidden, tokens.from_places(places))

        if only_at is not None:
            return {"hidden_at": hidden}
        first_tokens = hidden if pooled_only else tokens.at(hidden, starts)
        outputs = {"pooled_output": ops.tanh(self.pooler(first_tokens))}
        if not pooled_only:
            outputs["last_hidden_state"] = tokens.to_rows(hidden)
            if output_hidden_states:
                outputs["hidden_states"] = list(map(tokens.to_rows, states))
        if output_attentions:
            outputs["attentions"] = attentions
        return outputs
