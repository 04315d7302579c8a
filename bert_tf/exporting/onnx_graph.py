"""A run's weights as a graph for ONNX Runtime.

The graph is laid out here and not converted from TensorFlow, so that it has few ops and no
padding. Each export is checked against the run, so the two cannot drift apart.
"""

import dataclasses
import functools

import numpy as np
from onnx import TensorProto, helper

from bert_tf.artifacts.exits import RAMP, Exits
from bert_tf.artifacts.target import Regression, Target
from bert_tf.artifacts.task import Task
from bert_tf.exporting.onnx_builder import FUSED, Graph
from bert_tf.modeling.config import BertConfig
from bert_tf.modeling.heads import LSTM_UNITS
from bert_tf.modeling.ngrams import BIGRAM_STRIDE
from bert_tf.modeling.tokens import MASKED
from bert_tf.pretrained.weights import HEAD_BIAS, HEAD_WEIGHTS, Tensors

INPUTS = [
    helper.make_tensor_value_info(name, TensorProto.INT64, ["batch", "length"])
    for name in ("input_ids", "input_mask", "segment_ids")
]

_PARTS = ("query", "key", "value")
_ACTIVATIONS = {"gelu": ("Gelu", FUSED), "gelu_new": ("FastGelu", FUSED), "relu": ("Relu", "")}


@dataclasses.dataclass(frozen=True)
class Network:
    tensors: Tensors
    config: BertConfig
    head: str
    task: Task
    exits: Exits | None = None
    ngram_table: np.ndarray | None = None
    teacher: "Network | None" = None  # The last exit. Its embeddings are the student's.
    scope: str = ""  # Before the names of its products.


class Arithmetic:
    """The encoder's large products and its table of words, in float32."""

    def product(
        self, g: Graph, name: str, values: str, kernel: np.ndarray, bias: np.ndarray
    ) -> str:
        return g("Gemm", values, kernel, bias)

    def look_up(self, g: Graph, table: np.ndarray, ids: str) -> str:
        return g("Gather", table, ids)


class _Padding:
    """Between [batch, length] and [tokens]. It is put back only around attention."""

    def __init__(self, g: Graph, input_mask: str, heads: int) -> None:
        self._graph, self._heads = g, heads
        self._cuts: tuple[str, ...] = ()  # The tokens kept each time, since the whole batch.
        self.mask, flat = input_mask, g("Reshape", input_mask, [-1])
        self.real = g("Reshape", g("NonZero", flat), [-1])  # [tokens], places in the flat batch
        numbers = g("Max", g("Sub", g("CumSum", flat, 0), 1), 0)
        shape = g("Shape", input_mask)
        self.padded = g("Reshape", numbers, shape)  # [batch, length] -> token
        absent = g("Cast", g("Sub", 1, input_mask), to=TensorProto.FLOAT)
        self.attention_bias = g("Unsqueeze", g("Mul", absent, MASKED), [1, 2])
        # Numbers of head-sized pieces. One copy then both pads and splits the heads, or undoes it.
        head, length = np.arange(heads), g("Gather", shape, 1)
        by_head = g("Mul", g("Unsqueeze", self.padded, [1]), heads)
        self.to_heads = g("Add", by_head, head[:, None])  # [batch, heads, length]
        row, column = (g("Unsqueeze", g(op, self.real, length), [1]) for op in ("Div", "Mod"))
        self.from_heads = g("Add", g("Mul", g("Add", g("Mul", row, heads), head), length), column)

    def of_rows(self, rows: str) -> "tuple[_Padding, str]":
        """That part of the batch, and its tokens' numbers here."""
        g = self._graph
        part = _Padding(g, g("Gather", self.mask, rows), self._heads)
        tokens = g("Gather", g("Reshape", g("Gather", self.padded, rows), [-1]), part.real)
        part._cuts = (*self._cuts, tokens)
        return part, tokens

    def in_whole(self) -> str:
        """A part's tokens' numbers in the whole batch."""
        return functools.reduce(functools.partial(self._graph, "Gather"), self._cuts)


class _Encoder:
    def __init__(self, graph: Graph, network: Network, arithmetic: Arithmetic) -> None:
        self._graph, self._arithmetic = graph, arithmetic
        self._tensors, self._config, self._scope = network.tensors, network.config, network.scope

    def embed(self, padding: _Padding) -> str:
        g, scope = self._graph, "bert/embeddings"
        words, positions, segments = (
            self._tensors[f"{scope}/{name}_embeddings"]
            for name in ("word", "position", "token_type")
        )

        def unpadded(name: str) -> str:
            return g("Gather", g("Reshape", name, [-1]), padding.real)

        places = g("Mod", padding.real, g("Gather", g("Shape", "input_ids"), 1))
        placed = g(
            "Add",
            self._arithmetic.look_up(g, words, unpadded("input_ids")),
            g("Gather", positions, g("Add", places, self._config.position_offset)),
        )
        return self._add_and_norm(placed, g("Gather", segments, unpadded("segment_ids")), scope)

    def layer(self, index: int, hidden: str, padding: _Padding, first_tokens_only: bool) -> str:
        """Attention is spelled out, which takes three quarters of MultiHeadAttention's time."""
        g, config, scope = self._graph, self._config, f"bert/encoder/layer_{index}"
        heads = config.num_attention_heads
        size, parts = config.hidden_size // heads, [f"{scope}/attention/self/{x}" for x in _PARTS]

        def in_heads(*scopes: str) -> list[str]:
            pieces = g("Reshape", self._product(hidden, *scopes), [-1, size])
            skipped = g("Mul", g("Unsqueeze", padding.padded, [1]), heads * (len(scopes) - 1))
            firsts = g("Add", padding.to_heads, skipped)
            return [g("Gather", pieces, g("Add", firsts, i * heads)) for i in range(len(scopes))]

        if first_tokens_only:
            key, value = in_heads(*parts[1:])
            hidden = g("Gather", hidden, g("Gather", padding.padded, 0, axis=1))
            query = g("Reshape", self._product(hidden, parts[0]), [-1, heads, 1, size])
        else:
            query, key, value = in_heads(*parts)
        scores = g("FusedMatMul", query, key, transB=1, alpha=size**-0.5, domain=FUSED)
        context = g("MatMul", g("Softmax", g("Add", scores, padding.attention_bias)), value)
        if not first_tokens_only:
            context = g("Gather", g("Reshape", context, [-1, size]), padding.from_heads)
        context = g("Reshape", context, [-1, config.hidden_size])
        hidden = self._output(context, hidden, f"{scope}/attention/output")
        inner = self._product(hidden, f"{scope}/intermediate/dense")
        activation, domain = _ACTIVATIONS[config.hidden_act]
        return self._output(g(activation, inner, domain=domain), hidden, f"{scope}/output")

    def _product(self, values: str, *scopes: str) -> str:
        kernel, bias = (
            np.hstack([self._tensors[f"{scope}/{name}"] for scope in scopes])
            for name in ("kernel", "bias")
        )
        return self._arithmetic.product(self._graph, self._scope + scopes[0], values, kernel, bias)

    def _output(self, values: str, residual: str, scope: str) -> str:
        return self._add_and_norm(self._product(values, f"{scope}/dense"), residual, scope)

    def _add_and_norm(self, values: str, residual: str, scope: str) -> str:
        gamma, beta = (self._tensors[f"{scope}/LayerNorm/{name}"] for name in ("gamma", "beta"))
        g, epsilon = self._graph, self._config.layer_norm_eps
        # Faster than SkipLayerNormalization, whose CPU kernel is not vectorised.
        return g("LayerNormalization", g("Add", values, residual), gamma, beta, epsilon=epsilon)


def _dense(g: Graph, tensors: Tensors, values: str, scope: str) -> str:
    return g("Add", g("MatMul", values, tensors[f"{scope}/kernel"]), tensors[f"{scope}/bias"])


def _lstm_head(g: Graph, tensors: Tensors, tokens: str, mask: str, attention: bool) -> str:
    """[length, batch, hidden] -> [batch, 2 × units]."""
    lengths = g("Cast", g("ReduceSum", mask, [1], keepdims=0), to=TensorProto.INT32)

    def gates(layer: int, name: str) -> np.ndarray:
        """Both directions, with Keras' gate order (i, f, c, o) turned into ONNX's (i, o, f, c)."""
        both = [tensors[f"head/lstm_{layer}/{way}/{name}"].T for way in ("forward", "backward")]
        return np.stack([np.concatenate([np.split(x, 4)[i] for i in (0, 3, 1, 2)]) for x in both])

    for layer in range(2):
        bias = np.pad(gates(layer, "bias"), [(0, 0), (0, 4 * LSTM_UNITS)])
        inputs = (tokens, gates(layer, "kernel"), gates(layer, "recurrent_kernel"), bias, lengths)
        states, last = g(
            "LSTM", *inputs, direction="bidirectional", hidden_size=LSTM_UNITS, outputs=2
        )
        tokens = g("Reshape", g("Transpose", states, perm=[0, 2, 1, 3]), [0, 0, -1])
    if not attention:
        return g("Reshape", g("Transpose", last, perm=[1, 0, 2]), [0, -1])
    inner = g("Tanh", _dense(g, tensors, tokens, "head/attention_hidden"))
    scores = _dense(g, tensors, inner, "head/attention_score")  # [length, batch, 1]
    real = g("Unsqueeze", g("Cast", g("Transpose", mask), to=TensorProto.BOOL), [2])
    weights = g("Softmax", g("Where", real, scores, MASKED), axis=0)
    return g("ReduceSum", g("Mul", tokens, weights), [0], keepdims=0)


def _mean(g: Graph, values: str, chosen: str) -> str:
    weights = g("Unsqueeze", g("Cast", chosen, to=TensorProto.FLOAT), [1])
    total = g("Squeeze", g("MatMul", weights, values), [1])
    return g("Div", total, g("Max", g("ReduceSum", weights, [2], keepdims=0), 1.0))


def _label_words_head(
    g: Graph, tensors: Tensors, config: BertConfig, tokens: str, mask_id: int
) -> str:
    """[batch, length, hidden] -> [batch, hidden]."""
    scope, (activation, domain) = "head/transform", _ACTIVATIONS[config.hidden_act]

    def transform(values: str) -> str:
        inner = g(activation, _dense(g, tensors, values, f"{scope}/dense"), domain=domain)
        gamma, beta = (tensors[f"{scope}/LayerNorm/{name}"] for name in ("gamma", "beta"))
        return g("LayerNormalization", inner, gamma, beta, epsilon=config.layer_norm_eps)

    at_masks = _mean(g, transform(tokens), g("Equal", "input_ids", mask_id))
    return g("Mul", g("Add", at_masks, transform(_mean(g, tokens, "input_mask"))), 0.5)


def _activate(g: Graph, target: Target, logits: str) -> str:
    if isinstance(target, Regression):
        return g("Add", g("Mul", logits, float(target.deviation)), float(target.mean))
    return g(target.activation.capitalize(), g("Div", logits, float(target.temperature)))


def _exit_share(g: Graph, exits: Exits, target: Target, logits: str, index: int) -> str:
    """As `Exits.share`."""
    margins = []
    for each, own, _ in target.parts:
        values = g("Slice", logits, [own.start], [own.stop], [1])
        if each.activation == "sigmoid" or each.width == 1:
            margins.append(g("ReduceMin", g("Abs", values), axes=[1]))
        else:
            margins.append(g("MatMul", g("TopK", values, [2], outputs=2)[0], [[1.0], [-1.0]]))
    beyond = g("Sub", g("Min", *margins), exits.margin_at(index))
    return g("Clip", g("Add", g("Div", beyond, RAMP), 1.0), 0.0, 1.0)


def _ngram_logits(g: Graph, table: np.ndarray) -> str:
    """As `Ngrams.logits`."""
    unigrams = g("Mod", g("Mul", "input_ids", "input_mask"), len(table))
    following = g("Pad", unigrams, [0, -1, 0, 1])
    bigrams = g(
        "Mod", g("Add", g("Mul", g("Add", unigrams, 1), BIGRAM_STRIDE), following), len(table)
    )
    terms = g("Gather", table, g("Concat", unigrams, bigrams, axis=1))
    tokens = g("Cast", g("ReduceSum", "input_mask", [1]), to=TensorProto.FLOAT)
    mean = _mean(g, terms, g("Concat", "input_mask", "input_mask", axis=1))
    return g("Mul", mean, g("Mul", g("Sqrt", tokens), 2.0))


def _last_logits(g: Graph, tensors: Tensors, features: str) -> str:
    return g("Gemm", features, tensors[HEAD_WEIGHTS], tensors[HEAD_BIAS], transB=1)


@dataclasses.dataclass(frozen=True)
class _Classifier:
    graph: Graph
    network: Network
    arithmetic: Arithmetic
    embedded: str  # The whole batch's tokens.

    def logits_from(
        self, index: int, hidden: str, padding: _Padding, added: str = "", earlier: str = ""
    ) -> str:
        """From layer `index` up. A text that leaves at an exit is in no later layer's batch.

        `added` is the n-gram model's logits. `earlier` is the sum of the exits' logits so far,
        where the last answers with their mean.
        """
        g, network, tensors = self.graph, self.network, self.network.tensors
        exits = network.exits or Exits(network.config.num_hidden_layers)
        is_top, encoder = index == exits.layers - 1, _Encoder(g, network, self.arithmetic)
        hidden = encoder.layer(index, hidden, padding, is_top and network.head == "dense")
        if is_top:
            own = _last_logits(g, tensors, _features(g, network, hidden, padding))
        elif exits.averaged or exits.margin is not None:
            own = _dense(g, tensors, _features(g, network, hidden, padding), f"head/exit_{index}")
        else:
            return self.logits_from(index + 1, hidden, padding, added)
        own = g("Add", own, added) if added else own
        if index == exits.count - 1:
            return g("Div", g("Add", own, earlier), float(exits.count)) if earlier else own
        if exits.averaged:
            earlier = g("Add", earlier, own) if earlier else own
        if exits.margin is None:
            return self.logits_from(index + 1, hidden, padding, added, earlier)
        share = _exit_share(g, exits, network.task.target, own, index)
        rows = g("Reshape", g("NonZero", g("Less", g("Reshape", share, [-1]), 1.0)), [-1])

        def with_later_layers() -> str:
            rest, tokens = padding.of_rows(rows)
            if is_top and network.teacher:
                teacher = dataclasses.replace(self, network=network.teacher)
                later = teacher.logits_from(0, g("Gather", self.embedded, rest.in_whole()), rest)
            else:
                by_row = (x and g("Gather", x, rows) for x in (added, earlier))
                later = self.logits_from(index + 1, g("Gather", hidden, tokens), rest, *by_row)
            pull = g("Mul", g("Gather", share, rows), g("Sub", g("Gather", own, rows), later))
            return g("ScatterND", own, g("Unsqueeze", rows, [1]), g("Add", later, pull))

        return g.either(g("Greater", g("Size", rows), 0), with_later_layers, own)


def _features(g: Graph, network: Network, hidden: str, padding: _Padding) -> str:
    tensors, head = network.tensors, network.head
    if head == "dense":
        return g("Tanh", _dense(g, tensors, hidden, "bert/pooler/dense"))
    if head == "exits":
        return _mean(g, g("Gather", hidden, padding.padded), padding.mask)
    if head == "label_words":
        tokens, mask_id = g("Gather", hidden, padding.padded), network.task.text.vocabulary.mask_id
        return _label_words_head(g, tensors, network.config, tokens, mask_id)
    tokens = g("Gather", hidden, g("Transpose", padding.padded))
    return _lstm_head(g, tensors, tokens, padding.mask, head == "bilstm_attention")


def lay_out(network: Network, arithmetic: Arithmetic) -> Graph:
    """Its last node gives the target's outputs."""
    g, target = Graph(), network.task.target
    padding = _Padding(g, "input_mask", network.config.num_attention_heads)
    embedded = _Encoder(g, network, arithmetic).embed(padding)
    added = "" if network.ngram_table is None else _ngram_logits(g, network.ngram_table)
    logits = _Classifier(g, network, arithmetic, embedded).logits_from(0, embedded, padding, added)
    parts = [
        _activate(g, each, g("Slice", logits, [own.start], [own.stop], [1]))
        for each, own, _ in target.parts
    ]
    g("Concat", *parts, axis=1)
    g.nodes[-1].output[0] = target.output_name
    return g


def write_model(path: str, network: Network, arithmetic: Arithmetic) -> None:
    target = network.task.target
    shape: list[str | int] = ["batch", target.width]
    output = helper.make_tensor_value_info(target.output_name, TensorProto.FLOAT, shape)
    lay_out(network, arithmetic).write(path, INPUTS, [output])
