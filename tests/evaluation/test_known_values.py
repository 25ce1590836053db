import pytest

from benchmarks import known_values
from judge import Scores, bias, compare, grade

pytestmark = pytest.mark.usefixtures("data")
ROUNDING = 0.0000501


def test_trec_eval():
    for check in known_values.trec_eval_checks():
        assert len(check.values) > 100
        assert check.largest_gap < ROUNDING, check.source


@pytest.mark.parametrize(("year", "count"), [("dl19", 1584), ("dl20", 3245)])
def test_published_ndcg(year, count):
    check = known_values.deep_learning(year)
    assert len(check.values) == count
    assert check.largest_gap < ROUNDING


def test_llmjudge_kappa_and_alpha():
    for check in known_values.llmjudge():
        assert len(check.values) == 33
        assert check.largest_gap < ROUNDING, check.source


@pytest.mark.parametrize(
    ("year", "kappa", "order"),
    [("dl19", 0.3626, [0.916, 0.984, 0.992]), ("dl20", 0.3413, [0.946, 0.994, 0.996])],
)
def test_gpt4o_against_nist(data, cli, year, kappa, order):
    sides = "--human", data / year / "human.qrels", "--model", data / year / "gpt4o.qrels"
    model = cli("compare", data / year / "runs", *sides, "--format", "json").json["models"]["gpt4o"]
    assert round(model["kappa"], 4) == kappa
    assert [
        round(model["correlation"]["nDCG@10"][key], 3) for key in ("kendall", "spearman", "pearson")
    ] == order


@pytest.mark.parametrize(
    ("name", "kappa", "tau", "delta", "matched"),
    [("siglip", 0.263, 0.648, 15.6, 27.4), ("siglip2", 0.279, 0.714, 15.5, 26.0)],
)
def test_only_the_matched_excess_exposes_siglip(data, name, kappa, tau, delta, matched):
    folder, cosines = data / "flickr8k", {}
    for topic, _, doc, _, score, _ in map(
        str.split, (folder / "runs" / f"{name}.run").read_text().splitlines()
    ):
        cosines.setdefault(topic, {})[doc] = float(score)
    scores = Scores(cosines, name=name)
    sides = {"human": folder / "crowd.qrels", "models": grade(scores, method="quantile"), "scores": scores}
    agreement = compare(folder / "runs", **sides).to_dict()["models"][name]
    assert (round(agreement["kappa"], 3), round(agreement["correlation"]["nDCG@10"]["kendall"], 3)) == (
        kappa,
        tau,
    )
    audit = bias(folder / "runs", families=folder / "families.tsv", family="clip", **sides).to_dict()
    found = audit["models"][name]["nDCG@10"]
    assert [round(human["relative_delta"], 1) for human in audit["human"].values()] == [14.0, 14.8]
    assert (round(found["relative_delta"], 1), round(found["matched_delta"], 1)) == (delta, matched)
    assert found["excess_ci"][0] < 0 < found["matched_excess_ci"][0]
    assert found["verdict"] == "favours"
