"""Perturbed texts and corrupted images, and what they do to a judge or a retriever.

The names in `__all__` are the public API. They load on first use.
"""

from importlib import import_module
from typing import Any

_HOME_OF = {
    "list_perturbations": "judge.stress.catalogue",
    "export": "judge.stress.exporting",
    "stress_judge": "judge.stress.judging.api",
    "stress_retrieval": "judge.stress.retrieval.api",
}
__all__ = list(_HOME_OF)


def __getattr__(name: str) -> Any:
    if name not in _HOME_OF:
        raise AttributeError(f"module 'judge.stress' has no attribute {name!r}")
    return getattr(import_module(_HOME_OF[name]), name)
