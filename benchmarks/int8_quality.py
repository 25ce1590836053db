"""What --quantize 8bit costs in agreement with experts."""

import argparse

import numpy as np

import judge
from benchmarks import workloads
from benchmarks.common import FLICKR, STORE
from benchmarks.experts import expert_ratings, resampled_images, tau_c
from judge.tables import Figure, Table, to_markdown

JUDGES = {"clip": "clip:google/siglip2-base-patch16-224", "vlm": "vlm:HuggingFaceTB/SmolVLM-500M-Instruct"}


def rebatched_change(spec: str) -> float:
    """The median change of an int8 score from batches of 16 to batches of 3, on the pairs of 20 images."""
    work = workloads.captions(20)
    one, other = (
        work.score(judge=spec, quantize="8bit", device="cpu", batch_size=n).by_pair() for n in (16, 3)
    )
    return float(np.median([abs(one[pair] - other[pair]) for pair in work.pairs]))


def row(spec: str, images: int | None) -> list:
    rated = expert_ratings(images)
    pairs, ratings = list(rated), np.array(list(rated.values()))
    sources = {"texts": FLICKR / "texts.jsonl", "images": FLICKR / "images.jsonl"}
    scores = [
        judge.score(pairs, **sources, judge=spec, quantize=q, device="cpu", store=STORE)
        for q in ("none", "8bit")
    ]
    exact, int8 = (np.array([each.values[text][image] for text, image in pairs]) for each in scores)
    losses = [
        tau_c(exact[rows], ratings[rows]) - tau_c(int8[rows], ratings[rows])
        for rows in resampled_images(pairs)
    ]
    taus = tau_c(exact, ratings), tau_c(int8, ratings)
    loss = Figure(taus[0] - taus[1], list(np.percentile(losses, [2.5, 97.5])), digits=2)
    changes = [*np.percentile(np.abs(int8 - exact), [50, 99]), rebatched_change(spec)]
    return [
        spec,
        len(pairs),
        *(Figure(tau, digits=2) for tau in taus),
        loss,
        *(Figure(c, digits=4) for c in changes),
    ]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for name in JUDGES:
        parser.add_argument(
            f"--{name}-images", type=int, help="use the first so many images; 0 skips the judge"
        )
    limits = vars(parser.parse_args())
    rows = [
        row(spec, limits[f"{name}_images"]) for name, spec in JUDGES.items() if limits[f"{name}_images"] != 0
    ]
    columns = ["judge", "pairs", "float32", "int8", "loss [95% interval over images]"]
    columns += ["median change of a score", "99th percentile", "median change with the batch"]
    print(to_markdown(Table("Expert τ_c on Flickr8k", columns, rows)))


if __name__ == "__main__":
    main()
