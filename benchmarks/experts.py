"""Agreement with Flickr8k's three expert ratings, as the captioning literature measures it."""

import csv

import numpy as np
from scipy.stats import kendalltau

from benchmarks.common import FLICKR


def expert_ratings(images: int | None = None) -> dict[tuple[str, str], list[int]]:
    """The ratings of every pair, or of all pairs of the first `images` images in order of id."""
    with (FLICKR / "expert_ratings.tsv").open() as file:
        _, *rows = csv.reader(file, delimiter="\t")
    wanted = set(sorted({row[1] for row in rows})[:images])
    return {(text, image): list(map(int, ratings)) for text, image, *ratings in rows if image in wanted}


def tau_c(scores: np.ndarray, ratings: np.ndarray) -> float:
    """100 × Kendall's τ_c between each pair's score and each of its ratings."""
    return 100 * kendalltau(np.repeat(scores, ratings.shape[1]), ratings.ravel(), variant="c").statistic


def resampled_images(pairs: list[tuple[str, str]], count: int = 300) -> list[np.ndarray]:
    """Rows of seeded bootstrap samples that draw whole images."""
    images = np.array([image for _, image in pairs])
    rows = [np.flatnonzero(images == image) for image in np.unique(images)]
    draws = np.random.default_rng(0).integers(len(rows), size=(count, len(rows)))
    return [np.concatenate([rows[index] for index in draw]) for draw in draws]
