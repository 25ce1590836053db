"""Small seeded collections of runs and labels."""

import numpy as np

from judge import Qrels, Run


def nested(values):
    return {f"t{t}": {f"d{d}": value for d, value in enumerate(row)} for t, row in enumerate(values.tolist())}


def random_grades(seed, topics=12, docs=15, top=2):
    return np.random.default_rng(seed).integers(top + 1, size=(topics, docs))


def noisy_copy(grades, seed, share=0.3):
    generator = np.random.default_rng(seed)
    redrawn = generator.integers(grades.max() + 1, size=grades.shape)
    return np.where(generator.random(grades.shape) < share, redrawn, grades)


def qrels_of(grades, name="qrels", **manifest):
    return Qrels(nested(grades), name, manifest)


def runs_of(grades, count=6, seed=0):
    """Run r0 knows nothing of the grades, and each next one knows more."""
    generator = np.random.default_rng(seed)
    return [
        Run.from_scores(f"r{n}", nested(0.25 * n * grades + generator.normal(size=grades.shape)))
        for n in range(count)
    ]


def write_runs(runs, folder):
    folder.mkdir(exist_ok=True)
    for run in runs:
        rows = (f"{t} Q0 {d} {n} {-n} x\n" for t, docs in run.rankings.items() for n, d in enumerate(docs, 1))
        (folder / f"{run.name}.run").write_text("".join(rows))
    return folder
