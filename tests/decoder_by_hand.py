"""A slow reader of coded parts, written from docs/reference/compression.md alone."""

import io
import struct
from itertools import accumulate, pairwise

import numpy as np
import zstandard

# Column, family, offset, memory, and the column that was taken off it.
POSE = [(k, family, 0, 0, None) for k, family in enumerate(["place", "place", "risen"])]
POSE += [(6 + k, family, 0, 2, None) for k, family in enumerate(["turn", "turn", "turn", "twisted"])]
POSE += [(k, "grade", 2, 2, None) for k in (3, 4, 5)]
VISUAL = [*POSE, (10, "grade", 2, 2, None), (12, "grade", 0, 2, None), (11, "grade", 1, 2, 12), (13, "grade", 1, 2, 12)]
for green in (17, 18, 19):
    VISUAL += [(green, "grade", 3, 62, None), (green - 3, "grade", 4, 62, green), (green + 3, "grade", 4, 62, green)]
VISUAL += [(k, "none", -4, 0, None) for k in (23, 24, 25)]
LIDAR = POSE + [(10 + k, "grade", *rule, None) for k, rule in enumerate([(4, 2), (-1, 1), (4, 2), (0, 2), (5, 2)])]


class Block:
    """The first of a part."""

    def __init__(self, content):
        stream = io.BytesIO(content)
        assert stream.read(6) == b"coded\n"
        np.lib.format.read_magic(stream)
        self.shape, _, self.dtype = np.lib.format.read_array_header_1_0(stream)
        blocks, length = struct.unpack("<2I", stream.read(8))
        assert blocks == 1
        raw = zstandard.decompress(stream.read(length), 1 << 24)
        edges = accumulate(struct.unpack("<25I", raw[:100]), initial=100)
        self.streams = [iter(raw[start:end]) for start, end in pairwise(edges)]

    def column(self, exponents, memory):
        mean, spread, values = 0, 0, []
        for exponent in exponents:
            shift = min(max(int(exponent), -16), 10) + 20
            digits = [next(self.streams[min((spread * 16 >> shift).bit_length(), 11) + 12 * (memory == 0)])]
            while digits[-1] > 127:
                digits.append(next(self.streams[24]))
            folded = sum(digit % 128 * 128**k for k, digit in enumerate(digits))
            miss = -(folded + 1) // 2 if folded % 2 else folded // 2
            number = ((mean + (1 << shift - 1) >> shift) + miss) << shift
            mean += number - mean >> memory
            spread += abs(miss << shift) - spread >> (3 if memory else 2)
            values.append(number / 2**20)
        return np.array(values)

    def whole(self, count):
        return self.column([0] * count, 2).astype(int)


def array_by_hand(content):
    block = Block(content)
    count = np.prod(block.shape)
    memory, *exponents = block.whole(1 + -(-count // 256)).tolist()
    return block.column(np.repeat(exponents, 256)[:count], memory).reshape(block.shape, order="F").astype(block.dtype)


def rows_by_hand(content):
    block = Block(content)
    (rise, twist), rows = block.whole(2), np.empty(block.shape)
    grade = block.whole(len(rows))
    place, turn = grade + block.whole(len(rows)), grade + block.whole(len(rows))
    families = {"place": place, "risen": place + rise, "turn": turn, "twisted": turn + twist}
    families |= {"grade": grade, "none": 0 * grade}
    for column, family, offset, memory, minus in VISUAL if rows.shape[1] == 26 else LIDAR:
        rows[:, column] = block.column(families[family] + offset, memory) + (rows[:, minus] if minus else 0)
    return rows.astype(block.dtype)
