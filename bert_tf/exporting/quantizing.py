"""The encoder's products in int8, with static scales and SmoothQuant (Xiao et al., 2022).

No scale comes from the batch, so a text's answer does not depend on its neighbours.
"""

import dataclasses
from collections.abc import Mapping
from typing import NamedTuple

import numpy as np
from onnx import TensorProto, helper

from bert_tf.artifacts import storage
from bert_tf.data.examples import Examples, chunks_by_size
from bert_tf.exporting.onnx_builder import FUSED, Graph
from bert_tf.exporting.onnx_graph import INPUTS, Arithmetic, Network, lay_out
from bert_tf.hardware import usable_cores
from bert_tf.inference.backend import CPU_BATCH_TOKENS
from bert_tf.inference.onnx_backend import open_session

# Seven bits, since products of full-range weights overflow on processors without VNNI.
_LARGEST_WEIGHT = 63
# How much of an input channel's range moves into the weights. GELU's have the worst outliers.
_SMOOTHING, _SMOOTHING_AFTER_GELU = 0.6, 0.85
_LEAST_RANGE = 0.1  # A channel that was silent in the sample need not stay so.
_TINY = 1e-12
_REDUCTIONS = ("ReduceMin", "ReduceMax", "ReduceMean", "ReduceSumSquare")


class Quantized(NamedTuple):
    """One product."""

    smoothing: np.ndarray  # Multiplies the inputs.
    step: float  # Of the smoothed inputs.
    zero: np.uint8
    weights: np.ndarray
    column_steps: np.ndarray
    bias: np.ndarray
    noise: float  # The rounding error that it is expected to add, beside its outputs' size.


@dataclasses.dataclass(frozen=True)
class Int8(Arithmetic):
    products: Mapping[str, Quantized]  # By name. Any other stays float32.

    def product(
        self, g: Graph, name: str, values: str, kernel: np.ndarray, bias: np.ndarray
    ) -> str:
        if not (x := self.products.get(name)):
            return super().product(g, name, values, kernel, bias)
        rounded = g("QuantizeLinear", g("Mul", values, x.smoothing), x.step, x.zero)
        inputs = (rounded, x.weights, x.step, x.column_steps, x.zero, "", x.bias)
        return g("MatMulIntegerToFloat", *inputs, domain=FUSED)

    def look_up(self, g: Graph, table: np.ndarray, ids: str) -> str:
        steps = np.maximum(np.abs(table).max(axis=1, keepdims=True), _TINY) / 127
        rows = g("Gather", np.round(table / steps).astype(np.int8), ids)
        return g("Mul", g("Cast", rows, to=TensorProto.FLOAT), g("Gather", steps, ids))

    def without_noisiest(self, share: float) -> "Int8":
        ranked = sorted(self.products, key=lambda name: -self.products[name].noise)
        kept = ranked[round(share * len(ranked)) :]
        return Int8({name: self.products[name] for name in kept})


class _Recorder(Arithmetic):
    def __init__(self) -> None:
        self.products: dict[str, tuple[np.ndarray, np.ndarray]] = {}
        self.outputs: list[str] = []  # For each, [reductions and then the tokens, channels].

    def product(
        self, g: Graph, name: str, values: str, kernel: np.ndarray, bias: np.ndarray
    ) -> str:
        self.products[name] = kernel, bias
        ones = g("Add", g("Mul", values, 0.0), 1.0)
        reduced = [g(op, values, axes=[0]) for op in _REDUCTIONS]
        self.outputs.append(g("Concat", *reduced, g("ReduceL1", ones, axes=[0]), axis=0))
        return super().product(g, name, values, kernel, bias)


def calibrated_int8(network: Network, examples: Examples, scratch_path: str) -> Int8:
    """The scales come from what each product is given for these examples."""
    products: dict[str, Quantized] = {}
    for each in filter(None, (network, network.teacher)):
        products |= _calibrated_products(each, examples, scratch_path)
    return Int8(products)


def _calibrated_products(
    network: Network, examples: Examples, scratch_path: str
) -> dict[str, Quantized]:
    recorder = _Recorder()
    graph = lay_out(dataclasses.replace(network, exits=None), recorder)  # All reach every layer.
    outputs = [helper.make_tensor_value_info(x, TensorProto.FLOAT, None) for x in recorder.outputs]
    graph.write(scratch_path, INPUTS, outputs)
    session = open_session(scratch_path, usable_cores())
    order = np.argsort(examples.lengths)
    batches = [
        session.run(None, examples.take(order[chunk]).padded(dtype=np.int64))
        for chunk in chunks_by_size(examples.lengths[order], CPU_BATCH_TOKENS)
    ]
    for path in (scratch_path, f"{scratch_path}.data"):
        storage.remove(path)
    by_product = zip(recorder.products.items(), zip(*batches, strict=True), strict=True)
    return {name: _quantized(name, *own, np.stack(seen)) for (name, own), seen in by_product}


def _quantized(name: str, kernel: np.ndarray, bias: np.ndarray, seen: np.ndarray) -> Quantized:
    lows, highs, means, squares, tokens = seen.swapaxes(0, 1)  # Each [batches, channels].
    low, high = lows.min(axis=0), highs.max(axis=0)
    mean, square = np.average(means, 0, tokens), squares.sum(axis=0) / tokens.sum(axis=0)
    variance = np.maximum(square - mean**2, 0)

    is_after_gelu = name.endswith("output/dense") and "attention" not in name
    power = _SMOOTHING_AFTER_GELU if is_after_gelu else _SMOOTHING
    ranges = np.maximum(np.maximum(high, -low), _LEAST_RANGE)
    smoothing = np.maximum(np.abs(kernel).max(axis=1), 1e-3) ** (1 - power) / ranges**power
    bottom, top = min((low * smoothing).min(), 0), max((high * smoothing).max(), _TINY)
    step = float(top - bottom) / 255

    smoothed = kernel / smoothing[:, None]
    column_steps = np.maximum(np.abs(smoothed).max(axis=0), _TINY) / _LARGEST_WEIGHT
    weights = np.round(smoothed / column_steps)
    error = kernel - weights * column_steps * smoothing[:, None]
    noise = step**2 / 12 * np.square(smoothed).sum() + (variance @ np.square(error)).sum()
    return Quantized(
        *(smoothing, step, np.uint8(round(-bottom / step)), weights.astype(np.int8), column_steps),
        bias=bias + mean @ error,  # Which takes out the mean of the weights' rounding error.
        noise=float(noise / max((variance @ np.square(kernel)).sum(), _TINY)),
    )
