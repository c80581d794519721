"""Train a small image-text model, as CLIP does, on pairs that the loader decodes and augments.

python examples/image_text.py                  # on shapes that it draws; needs Pillow
python examples/image_text.py 'shards/*.tar'   # on WebDataset tars of images and captions
"""

import argparse
import random
import subprocess
import sys
import tempfile
from pathlib import Path

import torch
from torch import nn
from torch.nn.functional import cross_entropy, normalize

import headrace.torch

COLOURS = "red", "green", "blue", "yellow", "purple", "white"
WIDTH = 64


def draw_pairs(folder: Path, count: int) -> Path:
    from PIL import Image, ImageDraw

    dice = random.Random(0)
    folder.mkdir()
    for number in range(count):
        colour, ground = dice.sample(COLOURS, 2)
        image = Image.new("RGB", (160, 120), ground)
        left, top = dice.randint(30, 70), dice.randint(15, 45)
        ImageDraw.Draw(image).ellipse((left, top, left + 60, top + 60), colour)
        image.save(folder / f"{number}.jpg")
        (folder / f"{number}.txt").write_text(f"a {colour} disc on {ground}")
    return folder


class Towers(nn.Module):
    def __init__(self) -> None:
        super().__init__()
        self.image = nn.Sequential(
            nn.Conv2d(3, WIDTH, 4, 4), nn.GELU(), nn.Conv2d(WIDTH, WIDTH, 3, 2), nn.GELU()
        )
        self.bytes = nn.Embedding(257, WIDTH)
        self.text = nn.Sequential(nn.Conv1d(WIDTH, WIDTH, 7), nn.GELU())
        self.heads = nn.ModuleList(nn.LazyLinear(WIDTH) for _ in range(2))

    def forward(self, images: torch.Tensor, ids: torch.Tensor) -> torch.Tensor:
        """How well each image fits each text."""
        seen = self.heads[0](self.image(images.permute(0, 3, 1, 2) / 127.5 - 1).flatten(1))
        read = self.heads[1](self.text(self.bytes(ids).transpose(1, 2)).amax(2))
        return 10 * normalize(seen) @ normalize(read).T


def train(dataset: Path, steps: int) -> None:
    recipe = {
        "packing": "sample",
        "global_batch": 32,
        "seq_len": 32,
        "steps": steps,
        "sources": {"pairs": {"path": str(dataset)}},
        "media": {"image": {"size": 32, "crop": "random_resized", "scale": [0.6, 1], "flip": True}},
    }
    torch.manual_seed(0)
    model = Towers()
    optimizer = torch.optim.AdamW(model.parameters(), lr=2e-3)
    for batch in headrace.torch.Loader(recipe):
        present = batch.media.present  # A sample may lack its image.
        fits = model(batch.media.images, batch["input_ids"])[present][:, present]
        pairs = torch.arange(len(fits))
        loss = (cross_entropy(fits, pairs) + cross_entropy(fits.T, pairs)) / 2
        loss.backward()
        optimizer.step()
        optimizer.zero_grad()
        if batch.step % 20 == 0 or batch.step == steps - 1:
            print(f"step {batch.step}: loss {loss.item():.3f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("pairs", nargs="?", help="tars, Parquet files or a folder")
    parser.add_argument("--steps", type=int, default=100)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        pairs = arguments.pairs or draw_pairs(Path(scratch, "pairs"), 400)
        dataset = Path(scratch, "index")
        index = "index", pairs, "--tokenizer", "bytes", "--output", dataset
        subprocess.run([sys.executable, "-m", "headrace", *index], check=True)
        train(dataset, arguments.steps)


if __name__ == "__main__":
    main()
