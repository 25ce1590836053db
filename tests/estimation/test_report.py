import re

import pytest

import judge
from judge import InputError, Qrels, Run
from tests.estimation.worlds import make_world


@pytest.fixture(scope="module")
def given():
    world = make_world()
    world.runs[0] = Run("<b>$x$", world.runs[0].rankings)
    sample = world.select(120)
    human = world.labels(list(sample.probabilities)[:100])
    model = judge.grade(world.scores)
    return world, sample, {"models": model, "scores": world.scores, "human": human, "resamples": 100}


def test_a_sample_gives_estimates_and_reaches_no_other_section(given):
    world, sample, options = given
    written = judge.report(world.runs, sample=sample, **options)
    titles = re.findall("<h2>(.*)</h2>", written.html)
    assert titles[:2] == ["Conclusion", "Estimates"]
    assert "Order of runs" not in titles
    assert "κ" not in written.html
    assert written.conclusions[0].startswith("By 100 human labels")
    found = judge.estimate(world.runs, scores=world.scores, sample=sample, human=options["human"])
    assert "[{:.3f}, {:.3f}]".format(*found.runs["run1"]["nDCG@10"].ci) in written.html
    assert "20 of the 120 sampled pairs have no label" in written.html
    assert "<b>$x$" not in written.html


@pytest.mark.parametrize("absent", ["human", "scores"])
def test_a_sample_needs_labels_and_scores(given, absent):
    world, sample, options = given
    with pytest.raises(InputError, match="--sample needs"):
        judge.report(world.runs, sample=sample, **options | {absent: None})


def test_labels_of_a_sample_given_as_qrels_are_flagged(given):
    world, sample, options = given
    human = Qrels(options["human"].grades, manifest={"sample_probabilities": sample.by_topic()})
    assert "labels only a sample" in judge.report(world.runs, **options | {"human": human}).html
