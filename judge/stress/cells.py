"""Cells and notes that the stress tables share. They read a result's JSON, so a saved one shows too."""

from collections.abc import Mapping
from typing import Any, TypeAlias

from judge.tables import Figure

Row: TypeAlias = Mapping[str, Any]


def figure(row: Row, name: str, digits: int = 3) -> Figure:
    return Figure(row.get(name), row.get(f"{name}_ci"), digits)


def meaning(row: Row) -> str:
    return "kept" if row["keeps_meaning"] else "changed"


def unchanged(row: Row) -> str:
    return f"{row['unchanged']} of {row['items']}"


def interval_note(figures: Row) -> str:
    about = figures["intervals"]
    if not about["resamples"]:
        return "No intervals were computed."
    return (
        f"Brackets: 95% interval over the choice of {about['covers']} "
        f"({about['resamples']:,} bootstrap resamples, seed {about['seed']})."
    )
