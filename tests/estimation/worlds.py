"""Small made-up collections in which every human grade is known."""

from dataclasses import dataclass

import numpy as np

import judge
from judge import Qrels, Run, Scores


@dataclass
class World:
    runs: list[Run]
    scores: Scores
    human: Qrels

    def select(self, budget, seed=0, **options):
        return judge.select(self.runs, scores=self.scores, budget=budget, seed=seed, **options)

    def labels(self, pairs):
        grades = {}
        for topic, doc in pairs:
            grades.setdefault(topic, {})[doc] = self.human.grades[topic][doc]
        return Qrels(grades)

    def estimate(self, sample, pairs=None, **options):
        labels = self.labels(sample.probabilities if pairs is None else pairs)
        return judge.estimate(self.runs, scores=self.scores, sample=sample, human=labels, **options)

    def truth(self):
        """Runs by P@10, DCG@10 and nDCG@10, written out from their definitions."""
        rows = []
        for run in self.runs:
            by_topic = []
            for topic, docs in self.scores.values.items():
                grade = {doc: max(self.human.grades[topic][doc], 0) for doc in docs}
                gains = [grade.get(doc, 0) for doc in run.rankings.get(topic, [])[:10]]
                ideal = _dcg(sorted(grade.values(), reverse=True)[:10])
                by_topic.append(
                    [np.count_nonzero(gains) / 10, _dcg(gains), _dcg(gains) / ideal if ideal else 0]
                )
            rows.append(np.mean(by_topic, axis=0))
        return np.array(rows)

    def figures(self, result):
        """Values, lower bounds and upper bounds, each shaped like `truth`."""
        rows = [[(e.value, *e.ci) for e in result.runs[run.name].values()] for run in self.runs]
        return np.moveaxis(np.array(rows), 2, 0)


def _dcg(gains):
    return sum(gain / np.log2(rank + 1) for rank, gain in enumerate(gains, 1))


def make_world(judge_noise=0.5, favour=0.0, topics=12, docs=40, noises=(0.4, 0.8, 1.5, 4.0)):
    """`favour` is added to the scores of the worst run's top 10."""
    rng = np.random.default_rng(0)
    latent = rng.normal(size=(topics, docs)) + rng.normal(0, 0.4, (topics, 1))

    def nested(values):
        return {
            f"t{t}": {f"d{d}": value for d, value in enumerate(row)} for t, row in enumerate(values.tolist())
        }

    ranked = [latent + noise * rng.normal(size=latent.shape) for noise in noises]
    scores = latent + judge_noise * rng.normal(size=latent.shape)
    scores += favour * ((-ranked[-1]).argsort().argsort() < 10)
    runs = [Run.from_scores(f"run{i}", nested(values)) for i, values in enumerate(ranked)]
    return World(runs, Scores(nested(scores)), Qrels(nested(np.digitize(latent, [0.5, 1.3]))))
