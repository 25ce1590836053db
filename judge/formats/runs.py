"""TREC run files."""

import math
import os
from array import array
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from itertools import groupby
from operator import gt
from pathlib import Path
from typing import TypeAlias

from judge.errors import InputError
from judge.formats.files import StrPath, name_of, open_text
from judge.formats.lines import conflict, first_trec_line, parse_number, trec_rows

RUN_SUFFIXES = (".run", ".trec", ".txt")
_BLOCK = 1 << 15


@dataclass(frozen=True)
class Run:
    """Each topic's documents, best first. The order is fixed here once, for pooling and every measure."""

    name: str
    rankings: dict[str, list[str]]
    tied_topics: int = 0
    """Topics in which document ids had to break a tie."""
    path: Path | None = None

    @classmethod
    def from_scores(
        cls, name: str, scores: Mapping[str, Mapping[str, float]], path: Path | None = None
    ) -> "Run":
        """Order as trec_eval 9 does: score descending as float32, then document id descending."""
        rankings, tied_topics = {}, 0
        for topic, docs in scores.items():
            values = array("f", docs.values()).tolist()
            if math.isnan(sum(values)) and any(map(math.isnan, values)):
                raise InputError(f"run {name!r} has a NaN score in topic {topic!r}")
            if all(map(gt, values, values[1:])):
                rankings[topic] = list(docs)
                continue
            # Python orders strings by code point, which is also the order of their UTF-8 bytes.
            rankings[topic] = [doc for _, doc in sorted(zip(values, docs, strict=True), reverse=True)]
            tied_topics += len(set(values)) < len(values)
        return cls(name, rankings, tied_topics, path)


RunsSource: TypeAlias = StrPath | Run | Iterable[StrPath | Run]


def _read_in_bulk(path: StrPath) -> dict[str, dict[str, float]] | None:
    """The quick way through a file with six fields on every line; None if anything needs a closer look."""
    scores: dict[str, dict[str, float]] = {}
    rows = 0
    with open_text(path) as file:
        while block := (file.read(_BLOCK) + file.readline()).strip():
            lines = block.count("\n") + 1
            fields = block.replace("\n", " \0 ").split()  # the NUL shows where each line ended
            if "\0" in block or len(fields) != 7 * lines - 1 or fields[6::7].count("\0") != lines - 1:
                return None
            try:
                docs, values, start = fields[2::7], list(map(float, fields[4::7])), 0
            except ValueError:
                return None
            if not math.isfinite(sum(values)):
                return None
            for topic, group in groupby(fields[::7]):
                end = start + len(list(group))
                scores.setdefault(topic, {}).update(zip(docs[start:end], values[start:end], strict=True))
                start = end
            rows += lines
        unread = file.read(1)
    repeats = sum(map(len, scores.values())) != rows
    return None if unread or repeats or any(topic[0] in "#\ufeff" for topic in scores) else scores


def _read_by_line(path: StrPath) -> dict[str, dict[str, float]]:
    scores: dict[str, dict[str, float]] = {}
    for line, fields in trec_rows(path):
        if len(fields) < 6:
            raise InputError.at(
                path, line, f"expected 6 fields (topic Q0 document rank score tag), found {len(fields)}"
            )
        topic, doc = fields[0], fields[2]
        if len(fields) > 6 and not fields[3].isdigit():
            raise InputError.at(path, line, f"the rank {fields[3]!r} is not a number; ids cannot hold spaces")
        score = parse_number(fields[4], "score", path, line)
        if scores.setdefault(topic, {}).setdefault(doc, score) != score:
            raise conflict(path, line, topic, doc, first_trec_line(path, topic, doc), "score")
    return scores


def read_run(path: StrPath) -> Run:
    scores = _read_in_bulk(path) or _read_by_line(path)
    if not scores:
        raise InputError(f"{path}: holds no results")
    return Run.from_scores(name_of(path, *RUN_SUFFIXES), scores, Path(path))


def run_files(path: StrPath) -> list[Path]:
    """The file itself, or a folder's files in order of name, less hidden ones."""
    path = Path(path)
    if not path.is_dir():
        return [path]
    files = sorted(file for file in path.iterdir() if not file.is_dir() and not file.name.startswith("."))
    if not files:
        raise InputError(f"{path}: the folder holds no run files")
    return files


def load_runs(source: RunsSource) -> list[Run]:
    """Runs from files, folders or Run objects. A file named twice counts once; names must differ."""
    runs: dict[str, Run] = {}
    for item in [source] if isinstance(source, str | os.PathLike | Run) else source:
        for run in [item] if isinstance(item, Run) else map(read_run, run_files(item)):
            first = runs.setdefault(run.name, run)
            if first.rankings != run.rankings:
                places = f": {first.path} and {run.path}" if first.path and run.path else ""
                raise InputError(f"two different runs are named {run.name!r}{places}; rename one")
    return list(runs.values())
