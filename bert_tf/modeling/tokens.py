"""Converts between flat tokens, which most of a layer works on, and the rows of attention."""

from collections.abc import Mapping
from typing import Any

from keras import ops

from bert_tf.modeling.kernels import Kernels

MASKED = -1e9  # Never added in float16, which it would overflow.


def mask_of(inputs: Mapping[str, Any], chosen: Any) -> Any:
    """The batch's `input_mask`, with the examples that are not `chosen` turned into padding."""
    mask, chosen = inputs["input_mask"], ops.cast(chosen, "int32")
    if "starts" not in inputs:
        return mask * chosen[:, None]
    if "lengths" in inputs:  # A filler starts where another example does.
        chosen = chosen * ops.cast(inputs["lengths"] > 0, "int32")
    rows, width = ops.shape(mask)
    by_start = ops.scatter(inputs["starts"][:, None], chosen, (rows * width,))
    places = ops.reshape(ops.arange(rows * width, dtype="int32"), (rows, width))
    return mask * ops.take(by_start, places - inputs["position_ids"])


class AllTokens:
    """Each place in the rows is a token, padding too, so that static shapes stay static."""

    def __init__(self, input_mask: Any, heads: int, head_size: int) -> None:
        self.rows, self.width = ops.shape(input_mask)
        self.count = self.rows * self.width
        self._heads, self._head_size = heads, head_size
        # A token sees its own example. Padding sees its row's first.
        queries = ops.expand_dims(ops.maximum(input_mask, 1), (1, 3))
        keys = ops.expand_dims(input_mask, (1, 2))
        self.attention_bias = ops.cast(ops.not_equal(queries, keys), "float32") * MASKED

    def from_places(self, values: Any) -> Any:
        """[rows × width, ...] -> [tokens, ...]"""
        return values

    def at(self, values: Any, places: Any) -> Any:
        """[tokens, size] -> [places, size]"""
        return ops.take(values, places, axis=0)

    def to_rows(self, values: Any) -> Any:
        """[tokens, size] -> [rows, width, size]"""
        return ops.reshape(values, (self.rows, self.width, values.shape[-1]))

    def to_heads(self, values: Any) -> Any:
        """[tokens, hidden] -> [rows, heads, width, head_size]"""
        values = ops.reshape(values, (-1, self.width, self._heads, self._head_size))
        return ops.transpose(values, (0, 2, 1, 3))

    def from_heads(self, values: Any) -> Any:
        values = ops.transpose(values, (0, 2, 1, 3))
        return ops.reshape(values, (-1, self._heads * self._head_size))


class RealTokens(AllTokens):
    """Padding exists only inside attention. The copy that splits the heads also puts it in."""

    def __init__(self, input_mask: Any, heads: int, head_size: int, kernels: Kernels) -> None:
        super().__init__(input_mask, heads, head_size)
        self._kernels = kernels
        real = ops.cast(ops.reshape(input_mask, (-1,)) > 0, "int32")
        places = ops.cast(ops.nonzero(real)[0], "int32")
        self._numbers = ops.maximum(ops.cumsum(real) - 1, 0)  # Of each place's token.
        at_least = ops.maximum(ops.sum(real), 1)  # A replica's share can be all fillers.
        self.count = at_least + -at_least % kernels.token_multiple
        spare = self.count - ops.sum(real)
        self._places = ops.pad(places, [[0, spare]])

        # Numbers of head-sized pieces, in each of the two orders.
        head = ops.arange(heads, dtype="int32")
        by_row = (self.rows, 1, self.width)
        pieces = ops.reshape(self._numbers, by_row) * heads + head[:, None]
        pieces = ops.where(ops.reshape(real, by_row) > 0, pieces, self.count * heads)
        self._in_tokens = ops.reshape(pieces, (-1,))
        row, column = places[:, None] // self.width, places[:, None] % self.width
        pieces = ops.reshape((row * heads + head) * self.width + column, (-1,))
        nowhere = ops.full((spare * heads,), self.rows * heads * self.width, "int32")
        self._in_rows = ops.concatenate([pieces, nowhere])

    def from_places(self, values: Any) -> Any:
        return ops.take(values, self._places, axis=0)

    def at(self, values: Any, places: Any) -> Any:
        return ops.take(values, ops.take(self._numbers, places), axis=0)

    def to_rows(self, values: Any) -> Any:
        return super().to_rows(ops.take(values, self._numbers, axis=0))

    def to_heads(self, values: Any) -> Any:
        pieces = ops.reshape(values, (-1, self._head_size))
        pieces = self._kernels.move(pieces, self._in_tokens, self._in_rows)
        return ops.reshape(pieces, (self.rows, self._heads, self.width, self._head_size))

    def from_heads(self, values: Any) -> Any:
        pieces = ops.reshape(values, (-1, self._head_size))
        pieces = self._kernels.move(pieces, self._in_rows, self._in_tokens)
        return ops.reshape(pieces, (-1, self._heads * self._head_size))
