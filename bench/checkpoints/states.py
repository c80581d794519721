"""The states that are saved: a few large tensors and many small, as a model has."""

from typing import NamedTuple

import torch


class Size(NamedTuple):
    gibibytes: float
    tensors: int

    def __str__(self) -> str:
        return f"{self.gibibytes:g} GiB in {self.tensors:,}"


SIZES = Size(1, 600), Size(4, 600), Size(1, 6000)


def shapes(size: Size) -> list[tuple[int, int]]:
    """One tensor in ten has 97% of the bytes. Rows and tensors are not powers of two."""
    elements = size.gibibytes * 2**30 / 4
    large = size.tensors // 10
    result = []
    for number in range(size.tensors):
        share = 0.97 / large if number % 10 == 0 else 0.03 / (size.tensors - large)
        columns = 1000 if number % 10 == 0 else 25
        result.append((max(1, round(elements * share / columns / 8)) * 8, columns))
    return result


def make(size: Size, seed: int) -> dict[str, torch.Tensor]:
    random = torch.Generator().manual_seed(seed)
    noise = torch.rand(max(rows * columns for rows, columns in shapes(size)), generator=random)
    return {
        f"layers.{number // 10}.part{number % 10}.weight": noise[: rows * columns].view(
            rows, columns
        )
        + number
        for number, (rows, columns) in enumerate(shapes(size))
    }


def check_equal(read: dict[str, torch.Tensor], saved: dict[str, torch.Tensor]) -> None:
    if not all(torch.equal(read[name], tensor) for name, tensor in saved.items()):
        raise SystemExit("what was restored differs from what was saved")
