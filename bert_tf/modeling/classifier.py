"""The encoder with Google's two-layer head: pooler, tanh, dropout, one logit a class."""

from collections.abc import Mapping
from typing import Any

import keras
from keras import ops

from bert_tf.modeling.config import BertConfig
from bert_tf.modeling.dropout import Dropout
from bert_tf.modeling.encoder import BertEncoder
from bert_tf.modeling.layers import dense, random_initializer

POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}


class BertClassifier(keras.Model):
    """Takes what `BertEncoder` takes and returns float32 logits, [examples, classes].

    `initializer="zeros"` saves drawing weights that are about to be loaded.
    """

    def __init__(
        self,
        config: BertConfig,
        num_labels: int,
        precision: str = "float32",
        initializer: Any = None,
    ) -> None:
        super().__init__(dtype=POLICIES[precision], name="classifier")
        initializer = initializer or random_initializer(config)
        self.config = config
        self.num_labels = num_labels
        self.encoder = BertEncoder(config, initializer, dtype=self.dtype_policy, name="bert")
        # float32, so that low precision does not round the probabilities that users see.
        self.logits = dense(config.hidden_size, num_labels, initializer, "float32", "logits")
        self.built = True

    def reset_head(self, seed: int) -> None:
        draws = keras.initializers.TruncatedNormal(stddev=self.config.initializer_range, seed=seed)
        self.logits.kernel.assign(draws(self.logits.kernel.shape))

    def call(self, inputs: Mapping[str, Any], training: bool = False, seeds: Any = None) -> Any:
        encoded = self.encoder(inputs, training=training, seeds=seeds, pooled_only=True)
        pooled = ops.cast(encoded["pooled_output"], "float32")
        rate = self.config.hidden_dropout_prob if training else 0
        dropout = Dropout(rate, ops.shape(pooled), "float32", seeds)
        return self.logits(dropout(pooled))
