"""Google's TF1 checkpoints, as released or as fine-tuned by run_classifier.py."""

import re
from typing import Any

from bert_tf.pretrained.weights import HEAD_BIAS, HEAD_WEIGHTS, Tensors

_OPTIMIZER_SLOT = re.compile(r"/(adam_[mv]|AdamWeightDecayOptimizer(_1)?|Adam(_1)?|LAMB\w*)$")


def read_google(reader: Any) -> Tensors:
    """`reader` comes from `tf.train.load_checkpoint`. Pre-training heads are left out."""
    return {
        name: reader.get_tensor(name)
        for name in reader.get_variable_to_shape_map()
        if name in (HEAD_WEIGHTS, HEAD_BIAS)
        or (name.startswith("bert/") and not _OPTIMIZER_SLOT.search(name))
    }
