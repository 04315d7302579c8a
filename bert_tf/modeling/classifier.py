"""The encoder with a head and its logits."""

from collections.abc import Callable, Mapping
from typing import Any

import keras
from keras import ops

from bert_tf.artifacts.exits import Blend
from bert_tf.modeling.config import BertConfig
from bert_tf.modeling.dropout import Dropout, is_static
from bert_tf.modeling.encoder import BertEncoder
from bert_tf.modeling.heads import LSTM_DROPOUT, BiLstmHead, ExitsHead, LabelWordsHead
from bert_tf.modeling.kernels import PLAIN, Kernels
from bert_tf.modeling.layers import dense
from bert_tf.modeling.ngrams import Ngrams
from bert_tf.modeling.tokens import mask_of

POLICIES = {"float32": "float32", "bfloat16": "mixed_bfloat16", "float16": "mixed_float16"}


class BertClassifier(keras.Model):
    """Takes what `BertEncoder` takes and returns float32 logits, [examples, classes].

    The `dense` head is Google's: [CLS], the pooler with its tanh, dropout, the last layer.
    `seed` draws the new layers. `initializer="zeros"` saves drawing an encoder that will be loaded.
    With the `exits` head, `blend` says which layer answers, and training gives every layer's
    logits, [layers, examples, classes]. `ngrams` adds to each of them, and a `teacher` is the last
    exit.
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
        mask_id: int = 0,
        blend: Callable[[], Blend] | None = None,
    ) -> None:
        super().__init__(dtype=POLICIES[precision], autocast=False, name="classifier")
        self.config = config
        self.num_labels = num_labels
        self.encoder = BertEncoder(config, initializer, dtype=self.dtype_policy, name="bert")
        self._blend = blend
        self.ngrams: Ngrams | None = None
        self.teacher: BertClassifier | None = None
        self.head: BiLstmHead | LabelWordsHead | ExitsHead | None = None
        if head == "label_words":
            self.head = LabelWordsHead(config, mask_id)
        elif head == "exits":
            self.head = ExitsHead(config, num_labels)
        elif head != "dense":
            rate = LSTM_DROPOUT if lstm_dropout is None else lstm_dropout
            self.head = BiLstmHead(config.hidden_size, head == "bilstm_attention", rate, seed)
        self.encoder.pooler.trainable = not self.head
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
        if isinstance(self.head, ExitsHead) and training:
            return self.every_exit(inputs, training=True, seeds=seeds, kernels=kernels)
        if self._blend:
            blend = self._blend()
            self._through_exits(inputs, blend.add, kernels=kernels)
            if teacher := self.teacher:
                rest = {**inputs, "input_mask": mask_of(inputs, blend.is_open)}
                blend.add(
                    ops.cond(  # Even with no tokens, its layers would read all their weights.
                        ops.any(blend.is_open),
                        lambda: teacher(rest, kernels=kernels),
                        lambda: ops.zeros_like(blend.logits),
                    )
                )
            return blend.logits
        features, _ = self.features(inputs, training, seeds, kernels)
        rate = self.head.dropout if self.head else self.config.hidden_dropout_prob
        static = is_static(inputs["input_ids"])
        dropout = Dropout(rate if training else 0, ops.shape(features), "float32", seeds, static)
        return self.logits(dropout(features))

    def every_exit(self, inputs: Mapping[str, Any], **how: Any) -> Any:
        """[layers, examples, classes]"""
        logits: list[Any] = []
        self._through_exits(inputs, logits.append, **how)
        return ops.stack(logits)

    def _through_exits(
        self, inputs: Mapping[str, Any], take: Callable[[Any], Any], **how: Any
    ) -> None:
        head = self.head
        assert isinstance(head, ExitsHead)
        exits = iter([*head.exits, self.logits])
        added = self.ngrams.logits(inputs) if self.ngrams else None

        def after_layer(hidden: Any) -> Any:
            mean, _ = head.pool(ops.cast(hidden, "float32"), inputs, False, None)
            logits = next(exits)(mean)
            return take(logits if added is None else logits + added)

        self.encoder(inputs, after_layer=after_layer, **how)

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
        hidden = ops.cast(encoded["last_hidden_state"], "float32")
        return self.head.pool(hidden, inputs, training, seeds)
