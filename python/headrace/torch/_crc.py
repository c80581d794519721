"""CRC-32C in tensor operations, for bytes that stay on a GPU.

A remainder, which is a CRC that began at 0 and is not inverted, is linear. So that of a block is
the XOR of one table entry for each byte, and that of a piece comes from its blocks' likewise.
"""

from functools import cache

import numpy as np
import torch

_POLYNOMIAL = 0x82F63B78
_BLOCK_BYTES = 512
_MOST_BLOCKS = 64  # In a piece.
_STEP_BYTES = 4 * 2**20  # A step takes ten times this much memory.


@cache
def _tables(device: torch.device) -> tuple[torch.Tensor, torch.Tensor]:
    """For each byte of a block, and of a piece's remainders, what each value contributes."""
    values = np.arange(256, dtype=np.uint32)
    last = values
    for _ in range(8):
        last = (last >> 1) ^ ((last & 1) * np.uint32(_POLYNOMIAL))
    in_block = [last]
    while len(in_block) < _BLOCK_BYTES:
        in_block.insert(0, (in_block[0] >> 8) ^ last[in_block[0] & 255])
    in_piece = [np.stack([values << (8 * byte) for byte in range(4)])]
    while len(in_piece) < _MOST_BLOCKS:
        moved = [in_block[byte][(in_piece[0] >> (8 * byte)) & 255] for byte in range(4)]
        in_piece.insert(0, np.bitwise_xor.reduce(moved))
    first, second = np.stack(in_block), np.concatenate(in_piece)
    return (
        torch.from_numpy(first.view(np.int32)).to(device),
        torch.from_numpy(second.view(np.int32)).to(device),
    )


def _fold(rows: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    """Rows of bytes, a power of two long, stand for the table's last."""
    first = len(table) - rows.shape[1]
    starts = torch.arange(256 * first, table.numel(), 256, dtype=torch.int32, device=rows.device)
    terms = table.view(-1).index_select(0, (rows + starts).view(-1)).view(rows.shape)
    while terms.shape[1] > 1:
        terms = torch.bitwise_xor(*terms.chunk(2, dim=1))
    return terms.view(-1)


def remainders(data: torch.Tensor, piece: int) -> list[int]:
    """Of each `piece` bytes, a power of two from 512 to 32,768, and of what is left."""
    of_bytes, of_blocks = _tables(data.device)
    whole = len(data) // piece * piece
    steps = list(data[:whole].split(_STEP_BYTES)) if whole > 0 else []
    if whole < len(data):  # Zeros in front change no remainder.
        steps.append(torch.cat([data.new_zeros(whole + piece - len(data)), data[whole:]]))
    blocks = torch.cat([_fold(step.view(-1, _BLOCK_BYTES), of_bytes) for step in steps])
    pieces = _fold(blocks.view(torch.uint8).view(-1, piece // _BLOCK_BYTES * 4), of_blocks)
    return list(pieces.cpu().numpy().view(np.uint32).tolist())
