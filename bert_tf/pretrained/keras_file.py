"""Hugging Face's `tf_model.h5`, for models such as HFL's that have no safetensors."""

import re

import h5py
import tensorflow as tf

from bert_tf.errors import UsageError
from bert_tf.pretrained.weights import Tensors

KERAS_FILE = "tf_model.h5"

# As in bert/tf_bert_model/bert/encoder/layer_._0/attention/self/query/kernel:0
_ENCODER_TENSOR = re.compile(r".*(?:bert|roberta)/((?:embeddings|encoder|pooler)/.*):0")


def read_keras_file(path: str) -> Tensors:
    tensors: Tensors = {}

    def keep(stored_name: str, item: h5py.HLObject) -> None:
        if match := _ENCODER_TENSOR.fullmatch(stored_name):
            name = re.sub("(?<=_embeddings)/(weight|embeddings)$", "", match[1])
            tensors[f"bert/{name.replace('layer_._', 'layer_')}"] = item[()]

    try:
        with tf.io.gfile.GFile(path, "rb") as file, h5py.File(file) as content:
            content.visititems(keep)
    except (OSError, tf.errors.OpError) as error:
        raise UsageError(f"{path} is damaged or incomplete. Download it again.") from error
    return tensors
