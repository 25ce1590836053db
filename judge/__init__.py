"""Model relevance judgments for image-text search, and how far they can be trusted.

The names in `__all__` are the public API. They load on first use, so that importing the package is quick.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "judge.errors": ("InputError", "JudgeError", "StoppedEarly"),
    "judge.formats.qrels": ("Qrels", "read_qrels"),
    "judge.formats.runs": ("Run", "read_run"),
    "judge.formats.scores": ("Scores", "read_scores"),
    "judge.pooling": ("pool",),
    "judge.scoring.api": ("score", "dry_run"),
    "judge.judges.base": ("Judge", "Outcome", "Request"),
    "judge.grading.api": ("grade",),
    "judge.pipeline": ("qrels",),
    "judge.demonstration.api": ("demo",),
    "judge.evaluation.leaderboard": ("evaluate",),
    "judge.evaluation.comparison": ("compare",),
    "judge.evaluation.bias": ("bias",),
    "judge.reporting.api": ("report",),
    "judge.estimation.selection": ("select",),
    "judge.estimation.api": ("estimate",),
    "judge.labelling.api": ("label",),
}
_HOME_OF = {name: module for module, names in _HOMES.items() for name in names}


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'judge' has no attribute {name!r}")
    return getattr(import_module(_HOME_OF[name]), name)
