"""The pools that speed is measured on, and the timing of our judges on them."""

import random
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path

import torch

import judge
from benchmarks.common import FLICKR, WIKIPEDIA
from benchmarks.experts import expert_ratings
from judge.judges.features import FeatureCache
from judge.judges.registry import build_judge
from judge.scoring.inputs import RecordPair, record_pairs


@dataclass(frozen=True)
class Workload:
    pairs: list[tuple[str, str]]
    texts: Path
    images: Path

    def records(self, every: int = 1) -> list[RecordPair]:
        return record_pairs(self.pairs[::every], self.texts, self.images, "t2i", lambda ids: None)

    def score(self, **options) -> judge.Scores:
        """From a cold store."""
        with tempfile.TemporaryDirectory() as store:
            scores = judge.score(self.pairs, texts=self.texts, images=self.images, store=store, **options)
        if scores.failures:
            raise SystemExit(f"pairs failed, so the timing means nothing: {set(scores.failures.values())}")
        return scores

    def time(self, spec: str, **settings) -> tuple[float, float]:
        """Seconds a pair, less loading; and the operations a pair of the linear layers that torch ran."""
        operations = 0

        def count(module, inputs, output):
            nonlocal operations
            if isinstance(module, torch.nn.Linear):
                operations += 2 * output.numel() * module.in_features

        with tempfile.TemporaryDirectory() as features:
            ours = build_judge(spec, settings, FeatureCache(Path(features)))
            ours._model  # noqa: B018
            with torch.nn.modules.module.register_module_forward_hook(count):
                started = time.perf_counter()
                self.score(judge=ours)
                return (time.perf_counter() - started) / len(self.pairs), operations / len(self.pairs)


def captions(images: int = 40) -> Workload:
    return Workload(list(expert_ratings(images)), FLICKR / "texts.jsonl", FLICKR / "images.jsonl")


def crowd() -> Workload:
    pairs = list(judge.read_qrels(FLICKR / "crowd.qrels").by_pair())
    return Workload(pairs, FLICKR / "texts.jsonl", FLICKR / "images.jsonl")


def sections(count: int = 10) -> Workload:
    """Seeded sections, each with its own image and with others that no other section has."""
    own = list(judge.read_qrels(WIKIPEDIA / "source.qrels").by_pair())
    random.Random(0).shuffle(own)
    pairs = [(own[10 * n][0], image) for n in range(count) for _, image in own[10 * n : 10 * n + 10]]
    return Workload(pairs, WIKIPEDIA / "texts.jsonl", WIKIPEDIA / "images")
