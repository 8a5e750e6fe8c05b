"""Scaled dot-product attention, and rotary position embeddings."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from numpy.typing import DTypeLike

from xdl.ir import Node
from xdl.plugin import Array, TensorType, operator
from xdl_cpu.operators.checks import (
    broadcast,
    common_dtype,
    like_float_input,
    require,
    require_choice,
    require_count,
    require_float,
    require_integers,
    require_rank,
    require_shape,
    stand_in,
)


def _split_heads(x: Array, heads: int | None) -> Array:
    """Return (batch, heads, sequence, size). With three dimensions, the heads lie side by side."""
    if x.ndim == 4:
        return x
    require(x.ndim == 3, f"its inputs must have 3 or 4 dimensions, not {x.ndim}")
    if not heads or heads < 0 or x.shape[2] % heads:
        raise ValueError(f"{x.shape[2]} channels do not make {heads or 'unstated'} heads")
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def _join_heads(x: Array, rank: int) -> Array:
    batch, heads, length, size = x.shape
    return x if rank == 4 else x.swapaxes(1, 2).reshape(batch, length, heads * size)


def _resolve(
    *_: TensorType | None,
    q_num_heads: int | None = None,
    kv_num_heads: int | None = None,
    scale: float | None = None,
    softcap: float = 0.0,
    is_causal: int = 0,
    left_window_size: int = -1,
    right_window_size: int = -1,
    qk_matmul_output_mode: int = 0,
    softmax_precision: DTypeLike | None = None,
) -> dict[str, Any]:
    """The softmax is never less precise than float32, whatever is asked."""
    require_choice(qk_matmul_output_mode, range(4), "qk_matmul_output_mode")
    require_count(left_window_size, "left_window_size", least=-1)
    require_count(right_window_size, "right_window_size", least=-1)
    return {
        "q_num_heads": q_num_heads,
        "kv_num_heads": kv_num_heads,
        "scale": None if scale is None else float(scale),
        "softcap": float(softcap),
        "is_causal": int(bool(is_causal)),
        "left_window_size": left_window_size,
        "right_window_size": right_window_size,
        "qk_matmul_output_mode": qk_matmul_output_mode,
    }


def _shapes(
    query: TensorType,
    key: TensorType,
    value: TensorType,
    mask: TensorType | None = None,
    past_key: TensorType | None = None,
    past_value: TensorType | None = None,
    lengths: TensorType | None = None,
    **attributes: Any,
) -> list[TensorType]:
    require_float(query)
    require_float(value)
    common_dtype(query, key, past_key)
    common_dtype(value, past_value)
    batch, heads, queries, size = _split_heads(stand_in(query), attributes["q_num_heads"]).shape
    keys, values = (_split_heads(stand_in(x), attributes["kv_num_heads"]) for x in (key, value))
    _, groups, total, width = values.shape
    fits = keys.shape == (batch, groups, total, size) and len(values) == batch
    require(fits and size and groups and heads % groups == 0, "its keys or values do not fit")
    require((past_key is None) == (past_value is None), "it has only half of a past")
    if past_key is not None:
        require(lengths is None, "it has both a past and nonpad_kv_seqlen")
        require_rank(past_key, 4, "past key")
        require_shape(past_key, (batch, groups, past_key.shape[2], size), "past key")
        require_shape(past_value, (batch, groups, past_key.shape[2], width), "past value")
        total += past_key.shape[2]
    if lengths is not None:
        require_integers(lengths, "lengths")
        require_shape(lengths, (batch,), "lengths")
    rows = (batch, heads, queries)
    if mask is not None:
        fits = mask.ndim > 0 and mask.shape[-1] <= total
        require(fits and broadcast(mask.shape[:-1], rows) == rows, "its mask does not fit")
    return [
        query.with_shape((*rows, width) if query.ndim == 4 else (batch, queries, heads * width)),
        key.with_shape((batch, groups, total, size)),
        value.with_shape((batch, groups, total, width)),
        query.with_shape((*rows, total)),
    ]


def _macs(node: Node) -> int:
    _, keys, values, scores = node.outputs
    return scores.size * (keys.static_shape[-1] + values.static_shape[-1])


def _visible(
    queries: int, keys: int, past: int, lengths: Array | None, attributes: dict[str, Any]
) -> Array:
    """Return whether each query may see each key, by their positions alone."""
    ends = keys if lengths is None else lengths.astype(np.intp).reshape(-1, 1, 1, 1)
    first = past if lengths is None else ends - queries
    ahead = np.arange(keys) - (first + np.arange(queries)[:, None])
    visible = np.broadcast_to(np.arange(keys) < ends, ahead.shape)
    left, right = attributes["left_window_size"], attributes["right_window_size"]
    if attributes["is_causal"] or right >= 0:
        visible = visible & (ahead <= (0 if attributes["is_causal"] else right))
    return visible & (ahead >= -left) if left >= 0 else visible


def _bias(visible: Array, mask: Array | None, dtype: np.dtype[Any]) -> Array:
    if mask is None:
        return np.where(visible, 0, -np.inf).astype(dtype)
    added = np.where(mask, 0, -np.inf) if mask.dtype == bool else mask
    # Keys beyond the end of a short mask are hidden.
    widths = [(0, 0)] * (mask.ndim - 1) + [(0, visible.shape[-1] - mask.shape[-1])]
    return np.where(visible, np.pad(added.astype(dtype), widths, constant_values=-np.inf), -np.inf)


def _softmax(scores: Array) -> Array:
    """A row with nothing to attend to gives zeros."""
    highest = scores.max(-1, keepdims=True, initial=np.finfo(scores.dtype).min)
    exponentials = np.exp(scores - highest)
    return np.asarray(exponentials / np.maximum(exponentials.sum(-1, keepdims=True), 1))


def _grouped_product(a: Array, b: Array) -> Array:
    """Multiply where several heads of `a` share each head of `b`."""
    batch, heads, rows, depth = a.shape
    stacked = a.reshape(batch, b.shape[1], heads // b.shape[1] * rows, depth)
    return np.asarray(stacked @ b.astype(a.dtype, copy=False)).reshape(*a.shape[:3], b.shape[3])


@operator("Attention", resolve=_resolve, shape=_shapes, macs=_macs)
def attention(
    query: Array,
    key: Array,
    value: Array,
    mask: Array | None = None,
    past_key: Array | None = None,
    past_value: Array | None = None,
    lengths: Array | None = None,
    **attributes: Any,
) -> list[Array]:
    working = np.promote_types(query.dtype, np.float32)
    queries = _split_heads(query, attributes["q_num_heads"]).astype(working)
    keys, values = (_split_heads(x, attributes["kv_num_heads"]) for x in (key, value))
    past = 0
    if past_key is not None and past_value is not None:
        past = past_key.shape[2]
        keys, values = np.concatenate([past_key, keys], 2), np.concatenate([past_value, values], 2)
    scale, cap = attributes["scale"], attributes["softcap"]
    queries *= 1 / math.sqrt(keys.shape[3]) if scale is None else scale
    scores = _grouped_product(queries, keys.mT)
    capped = np.tanh(scores / cap) * cap if cap > 0 else scores
    visible = _visible(queries.shape[2], keys.shape[2], past, lengths, attributes)
    biased = capped + _bias(visible, mask, working)
    shares = _softmax(biased)
    result = _join_heads(_grouped_product(shares, values), query.ndim)
    stage = (scores, capped, biased, shares)[attributes["qk_matmul_output_mode"]]
    return [np.asarray(result, query.dtype), keys, values, np.asarray(stage, query.dtype)]


def _rotary_shape(
    x: TensorType,
    cosines: TensorType,
    sines: TensorType,
    positions: TensorType | None = None,
    *,
    interleaved: int = 0,
    rotary_embedding_dim: int = 0,
    num_heads: int | None = None,
) -> TensorType:
    common_dtype(x, cosines, sines)
    batch, _, length, size = _split_heads(stand_in(x), num_heads).shape
    rotated = rotary_embedding_dim or size
    require(0 <= rotated <= size and rotated % 2 == 0, f"it cannot rotate {rotated} of {size}")
    if positions is None:
        require_rank(cosines, 3, "caches")
        rows = cosines.shape[:2]
    else:
        require_rank(cosines, 2, "caches")
        require_integers(positions, "positions")
        require_rank(positions, 2, "positions")
        rows = positions.shape
    require(broadcast(rows, (batch, length)) == (batch, length), "its positions do not fit")
    for cache in (cosines, sines):
        require_shape(cache, (*cosines.shape[:-1], rotated // 2), "caches")
    return like_float_input(x)


@operator("RotaryEmbedding", shape=_rotary_shape)
def rotary_embedding(
    x: Array,
    cosines: Array,
    sines: Array,
    positions: Array | None = None,
    *,
    interleaved: int = 0,
    rotary_embedding_dim: int = 0,
    num_heads: int | None = None,
) -> Array:
    if positions is not None:
        require(np.all((positions >= 0) & (positions < len(sines))), "a position is not cached")
        cosines, sines = cosines[positions], sines[positions]
    result = _split_heads(x, num_heads).astype(np.promote_types(x.dtype, np.float32))
    cosines, sines, half = cosines[:, None], sines[:, None], sines.shape[-1]
    rotated = result[..., : 2 * half]
    if interleaved:
        first, second = rotated[..., ::2], rotated[..., 1::2]
    else:
        first, second = rotated[..., :half], rotated[..., half:]
    first[...], second[...] = cosines * first - sines * second, sines * first + cosines * second
    return _join_heads(result, x.ndim).astype(x.dtype, copy=False)
