"""A small collection on disk, and a judge that costs nothing."""

import json
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from judge import Outcome

TEXTS = {
    "t0": "a dog",
    "t1": "a dog and a cat",
    "t2": "The red cat is in the image, and what it is of is a blue section of text",
}
SIZES = [(40, 40), (90, 50), (33, 70), (64, 48)]


@dataclass
class Collection:
    folder: Path
    texts: Path
    images: Path
    pairs: list

    @property
    def sources(self):
        return {"texts": self.texts, "images": self.images}

    @property
    def flags(self):
        return ["--texts", self.texts, "--images", self.images]

    def write_texts(self, texts):
        self.texts.write_text(
            "".join(json.dumps({"id": name, "text": text}) + "\n" for name, text in texts.items())
        )

    def write_run(self, name, pairs):
        path = self.folder / f"{name}.run"
        path.write_text(
            "".join(f"{t} Q0 {d} {rank} {-rank} {name}\n" for rank, (t, d) in enumerate(pairs, 1))
        )
        return path

    def image(self, name):
        return Image.open(self.images / f"{name}.png")


@pytest.fixture
def collection(tmp_path):
    (tmp_path / "images").mkdir()
    random = np.random.default_rng(0)
    for index, size in enumerate(SIZES):
        blocks = Image.fromarray(random.integers(0, 256, (4, 4, 3), np.uint8))
        blocks.resize(size).save(tmp_path / "images" / f"i{index}.png")
    pairs = [(text, f"i{index}") for text in TEXTS for index in range(len(SIZES))]
    made = Collection(tmp_path, tmp_path / "texts.jsonl", tmp_path / "images", pairs)
    made.write_texts(TEXTS)
    return made


class CountingJudge:
    """Its score depends on the text and on the image's content, and it notes what it is asked."""

    batch_size = 4

    def __init__(self, name="counting"):
        self.identity = {"model": name}
        self.asked = []

    def score(self, batch):
        self.asked += [(request.text.id, request.image.id) for request in batch]
        return [Outcome(len(r.message.after) + int(r.image.digest[:4], 16) / 65536) for r in batch]
