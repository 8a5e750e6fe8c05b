"""FarmHash's 64-bit fingerprint, which defines LSH_PROJECTION."""

from __future__ import annotations

_MASK = 2**64 - 1
_K0, _K1, _K2 = 0xC3A5C85C97CB3127, 0xB492B66FBE98F273, 0x9AE16A3B2F90404F


def fingerprint(data: bytes) -> int:
    """Return the hash of at least four bytes, as an unsigned number."""
    size = len(data)
    if size > 64:
        return _of_blocks(data)
    factor = _K2 + 2 * size
    if size < 8:
        return _fold(size + (_word(data, 0, 4) << 3), _word(data, -4, 4), factor)
    if size <= 16:
        a, b = _word(data, 0) + _K2, _word(data, -8)
        return _fold(_rotate(b, 37) * factor + a, (_rotate(a, 25) + b) * factor, factor)
    a, b = _word(data, 0) * (_K1 if size <= 32 else _K2), _word(data, 8)
    c, d = _word(data, -8) * factor, _word(data, -16) * _K2
    y = _rotate(a + b, 43) + _rotate(c, 30) + d
    z = _fold(y, a + _rotate(b + _K2, 18) + c, factor)
    if size <= 32:
        return z
    e, f = _word(data, 16) * factor, _word(data, 24)
    g, h = (y + _word(data, -32)) * factor, (z + _word(data, -24)) * factor
    return _fold(_rotate(e + f, 43) + _rotate(g, 30) + h, e + _rotate(f + a, 18) + g, factor)


def _of_blocks(data: bytes) -> int:
    y = 81 * _K1 + 113
    x, z = 81 * _K2 + _word(data, 0), _mix(y * _K2 + 113) * _K2
    v = w = (0, 0)
    factor, weight = _K1, 1
    for start in range(0, len(data), 64):
        block = data[start : start + 64]
        if start + 64 >= len(data):
            # The last block is the last 64 bytes, and is mixed by the state so far.
            block, factor, weight = data[-64:], _K1 + ((z & 0xFF) << 1), 9
            w = w[0] + (len(data) - 1) % 64, w[1]
            v = v[0] + w[0], v[1]
            w = w[0] + v[0], w[1]
        x = _rotate(x + y + v[0] + _word(block, 8), 37) * factor ^ w[1] * weight
        y = _rotate(y + v[1] + _word(block, 48), 42) * factor + v[0] * weight + _word(block, 40)
        z = _rotate(z + w[0], 33) * factor
        v = _weak_pair(block[:32], v[1] * factor, x + w[0])
        w = _weak_pair(block[32:], z + w[1], y + _word(block, 16))
        x, z = z, x
    first, second = _fold(v[0], w[0], factor), _fold(v[1], w[1], factor)
    return _fold(first + _mix(y) * _K0 + z, second + x, factor)


def _weak_pair(block: bytes, a: int, b: int) -> tuple[int, int]:
    start, last = a + _word(block, 0), _word(block, 24)
    total = start + _word(block, 8) + _word(block, 16)
    mixed = _rotate(b + start + last, 21) + _rotate(total, 44) + start
    return (total + last) & _MASK, mixed & _MASK


def _word(data: bytes, start: int, size: int = 8) -> int:
    return int.from_bytes(data[start:][:size], "little")


def _rotate(word: int, bits: int) -> int:
    word &= _MASK
    return (word >> bits | word << (64 - bits)) & _MASK


def _mix(word: int) -> int:
    word &= _MASK
    return word ^ word >> 47


def _fold(u: int, v: int, factor: int) -> int:
    return _mix((v ^ _mix((u ^ v) * factor)) * factor) * factor & _MASK
