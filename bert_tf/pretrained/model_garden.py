"""Model Garden's TF2 encoder checkpoints, read and written without importing Model Garden."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import tensorflow as tf
import yaml
from tensorflow.core.protobuf.trackable_object_graph_pb2 import TrackableObjectGraph

from bert_tf.artifacts import storage
from bert_tf.errors import UsageError, explained
from bert_tf.modeling.config import BertConfig
from bert_tf.pretrained.weights import Tensors

PARAMS_FILE = "params.yaml"
OBJECT_GRAPH = "_CHECKPOINTABLE_OBJECT_GRAPH"

_BLOCK = {
    "attention/self/query": ("_attention_layer", "_query_dense"),
    "attention/self/key": ("_attention_layer", "_key_dense"),
    "attention/self/value": ("_attention_layer", "_value_dense"),
    "attention/output/dense": ("_attention_layer", "_output_dense"),
    "attention/output/LayerNorm": ("_attention_layer_norm",),
    "intermediate/dense": ("_intermediate_dense",),
    "output/dense": ("_output_dense",),
    "output/LayerNorm": ("_output_layer_norm",),
}
_Path = tuple[str, ...]


def _places(layers: int) -> Iterator[tuple[str, _Path, _Path]]:
    """Each tensor's name, and its paths in the object graphs of BertEncoderV2 and BertEncoder."""
    parts: list[tuple[_Path, dict[str, _Path]]] = [
        ((attribute,), {f"embeddings/{table}_embeddings": ("embeddings",)})
        for attribute, table in (
            ("_embedding_layer", "word"),
            ("_position_embedding_layer", "position"),
            ("_type_embedding_layer", "token_type"),
        )
    ]

    def leaves(scope: str, path: _Path = ()) -> dict[str, _Path]:
        names = ("gamma", "beta") if scope.endswith("LayerNorm") else ("kernel", "bias")
        return {f"{scope}/{name}": (*path, name) for name in names}

    parts.append((("_embedding_norm_layer",), leaves("embeddings/LayerNorm")))
    for index in range(layers):
        block: dict[str, _Path] = {}
        for scope, path in _BLOCK.items():
            block |= leaves(f"encoder/layer_{index}/{scope}", path)
        parts.append((("_transformer_layers", str(index)), block))
    parts.append((("_pooler_layer",), leaves("pooler/dense")))
    for number, (attribute, tensors) in enumerate(parts):
        for name, path in tensors.items():
            yield f"bert/{name}", (*attribute, *path), (f"layer_with_weights-{number}", *path)


def read_model_garden(reader: Any, source: str) -> Tensors:
    """The encoder, wherever it hangs: under `encoder`, `model`, a pretrainer or a classifier."""
    nodes = TrackableObjectGraph.FromString(reader.get_tensor(OBJECT_GRAPH)).nodes

    def follow(node: Any, path: _Path) -> Any:
        for step in path:
            children = node.children if node else ()
            node = next((nodes[c.node_id] for c in children if c.local_name == step), None)
        return node

    def find(encoder: Any, layers: int) -> dict[str, Any]:
        found = {n: follow(encoder, a) or follow(encoder, b) for n, a, b in _places(layers)}
        return {name: node for name, node in found.items() if node}

    def depth(encoder: Any) -> int:
        layers = 0
        while f"bert/encoder/layer_{layers}/output/dense/bias" in find(encoder, layers + 1):
            layers += 1
        return layers

    encoder = next((node for node in nodes if len(node.children) > 4 and depth(node)), None)
    if encoder is None:
        raise UsageError(f"{source} is a TF2 checkpoint without a Model Garden BERT encoder in it.")
    return {
        name: _merge_heads(name, reader.get_tensor(node.attributes[0].checkpoint_key))
        for name, node in find(encoder, depth(encoder)).items()
    }


def write_model_garden(tensors: Tensors, config: BertConfig, prefix: str) -> None:
    """Restores with `tf.train.Checkpoint(encoder=...)` or `(model=...)`, into either encoder."""
    tree: dict[str, Any] = {}
    for name, *paths in _places(config.num_hidden_layers):
        variable = tf.Variable(_split_heads(name, tensors[name], config.num_attention_heads))
        for *steps, leaf in paths:
            branch = tree
            for step in steps:
                branch = branch.setdefault(step, {})
            branch[leaf] = variable
    # A dict is saved with its keys as the edges' names, just as an object with its attributes.
    root = tf.train.Checkpoint(encoder=tree)
    root.model = root.encoder
    with explained("write", prefix):
        root.write(prefix)


def _merge_heads(name: str, tensor: np.ndarray) -> np.ndarray:
    if "/attention/self/" in name:
        return tensor.reshape(*tensor.shape[:-2], -1)
    return tensor.reshape(-1, tensor.shape[-1]) if tensor.ndim == 3 else tensor


def _split_heads(name: str, tensor: np.ndarray, heads: int) -> np.ndarray:
    if "/attention/self/" in name:
        return tensor.reshape(*tensor.shape[:-1], heads, -1)
    if name.endswith("attention/output/dense/kernel"):
        return tensor.reshape(heads, -1, tensor.shape[-1])
    return tensor


def read_params(path: str) -> dict[str, Any]:
    """The encoder's section of params.yaml, under Google's names."""
    try:
        bert = yaml.safe_load(storage.read_bytes(path))["task"]["model"]["encoder"]["bert"]
    except (yaml.YAMLError, KeyError, TypeError) as error:
        raise UsageError(f"{path} has no section task.model.encoder.bert.") from error
    if bert.get("norm_first"):
        raise UsageError(f"{path} sets norm_first, which BERT does not have.")
    activation = bert.get("hidden_activation", "gelu")
    return {
        "vocab_size": 30522,
        **bert,
        "num_hidden_layers": bert.get("num_layers", 12),
        "hidden_dropout_prob": bert.get("dropout_rate", 0.1),
        "attention_probs_dropout_prob": bert.get("attention_dropout_rate", 0.1),
        # Model Garden's "gelu" is the tanh form.
        "hidden_act": "gelu_new" if activation == "gelu" else activation,
    }
