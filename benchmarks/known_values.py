"""Sets what `evaluate` and `compare` give beside the figures that others have published."""

import csv
import logging
import re
from dataclasses import dataclass

import judge
from benchmarks.common import DATA
from judge.tables import Cell, Figure, Table, to_markdown

TREC_NAMES = {"map": "AP", "Rprec": "Rprec", "bpref": "Bpref", "recip_rank": "RR", "ndcg": "nDCG"}
TREC_CUT_NAMES = {"P": "P", "recall": "R", "ndcg_cut": "nDCG", "map_cut": "AP", "success": "Success"}


@dataclass(frozen=True)
class Check:
    source: str
    values: list[tuple[float, float]]
    """Ours and the published one, which has four decimals."""

    @property
    def largest_gap(self) -> float:
        return max(abs(ours - theirs) for ours, theirs in self.values)


def _measure(trec_name: str, level: int) -> str | None:
    cut = re.fullmatch(r"(\w+)_(\d+)", trec_name)
    name = TREC_CUT_NAMES.get(cut[1]) if cut else TREC_NAMES.get(trec_name)
    if name is None:
        return None
    return name + (f"(rel={level})" if level > 1 and name != "nDCG" else "") + (f"@{cut[2]}" if cut else "")


def trec_eval(output: str, qrels: str, run: str, level: int = 1) -> Check:
    folder = DATA / "trec_eval"
    rows = (line.split() for line in (folder / output).read_text().splitlines())
    published = {(m, topic): float(value) for name, topic, value in rows if (m := _measure(name, level))}
    board = judge.evaluate(
        folder / run, qrels=folder / qrels, measures=[m for m, _ in published], resamples=0
    )
    (means,), (by_topic,) = board.runs.values(), board.by_topic().values()
    by_topic["all"] = {measure: figure.value or 0 for measure, figure in means.items()}
    return Check(f"trec_eval, {output}", [(by_topic[t][m], value) for (m, t), value in published.items()])


def deep_learning(year: str) -> Check:
    folder = DATA / year
    ours = judge.evaluate(folder / "runs", qrels=folder / "human.qrels", measures="nDCG@10", resamples=0)
    by_topic = ours.by_topic()
    for run, figures in ours.runs.items():
        by_topic[run]["all"] = {"nDCG@10": figures["nDCG@10"].value or 0}
    rows = (line.split() for line in (folder / "published_ndcg10.tsv").read_text().splitlines())
    return Check(
        f"{year}, nDCG@10", [(by_topic[run][topic]["nDCG@10"], float(v)) for run, _, topic, v in rows]
    )


def llmjudge() -> list[Check]:
    folder = DATA / "llmjudge"
    models = sorted((folder / "models").iterdir())
    # The published table counted two stray grades of 5 as 3.
    ours = judge.compare(human=folder / "human.qrels", models=models, map="model:5=3", resamples=0).models
    with (folder / "published_table3.tsv").open() as file:
        rows = list(csv.DictReader(file, delimiter="\t"))
    return [
        Check(
            f"LLMJudge, {label}",
            [(ours[row["submission"]].figures[key].value or 0, float(row[key])) for row in rows],
        )
        for key, label in (("kappa", "κ"), ("alpha", "α"))
    ]


def trec_eval_checks() -> list[Check]:
    return [
        trec_eval("out.test.aq", "qrels.test", "results.test"),
        trec_eval("out.test.aqc", "qrels.test", "results.trunc"),
        trec_eval("out.test.aql", "qrels.rel_level", "results.test", level=2),
    ]


def main() -> None:
    logging.disable(logging.WARNING)
    checks = [*trec_eval_checks(), deep_learning("dl19"), deep_learning("dl20"), *llmjudge()]
    rows: list[list[Cell]] = [[c.source, len(c.values), Figure(c.largest_gap, digits=5)] for c in checks]
    note = "Published values have four decimals, so a gap of up to 0.00005 is rounding."
    print(to_markdown(Table("Against published figures", ["source", "values", "largest gap"], rows, [note])))


if __name__ == "__main__":
    main()
