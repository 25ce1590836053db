"""Tables of results, and their forms as text. Names and texts from users stay text in each."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, TypeAlias


@dataclass(frozen=True)
class Figure:
    """A number in a table. A value of None is an undefined figure."""

    value: float | None
    ci: Sequence[float] | None = None
    digits: int = 4
    mark: str = ""

    def number(self) -> str:
        return "n/a" if self.value is None else f"{self.value:z.{self.digits}f}"

    def interval(self) -> list[str]:
        return [f"{bound:z.{self.digits}f}" for bound in self.ci or ()]

    def __str__(self) -> str:
        return self.number() + self.mark + (f" [{', '.join(self.interval())}]" if self.ci else "")


Cell: TypeAlias = str | int | Figure


@dataclass(frozen=True)
class Table:
    title: str
    columns: Sequence[str]
    rows: Sequence[Sequence[Cell]]
    notes: Sequence[str] = ()

    def is_numeric(self, column: int) -> bool:
        return any(not isinstance(row[column], str) for row in self.rows)


class Result(Protocol):
    """What a command prints: computed once, shown in any format."""

    def to_dict(self) -> dict[str, Any]: ...

    def tables(self) -> list[Table]: ...


def printable(text: str) -> str:
    """One line without control characters, which a terminal would obey."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", " ", text)


def _spreadsheet_text(text: str) -> str:
    text = printable(text)
    return "'" + text if text.lstrip().startswith(("=", "+", "-", "@", '"')) else text


def to_tsv(table: Table) -> str:
    """Intervals and marks get columns of their own, so that every number can be read as one."""
    columns: list[list[str]] = []
    for index, name in enumerate(table.columns):
        cells = [row[index] for row in table.rows]
        figures = [cell if isinstance(cell, Figure) else Figure(None) for cell in cells]
        columns.append([_spreadsheet_text(name), *map(_tsv_cell, cells)])
        if any(figure.ci for figure in figures):
            for side, bound in enumerate(("low", "high")):
                bounds = (figure.interval()[side] if figure.ci else "" for figure in figures)
                columns.append([_spreadsheet_text(f"{name} {bound}"), *bounds])
        if any(figure.mark for figure in figures):
            columns.append([_spreadsheet_text(f"{name} mark"), *(_spreadsheet_text(f.mark) for f in figures)])
    return "".join("\t".join(row) + "\n" for row in zip(*columns, strict=True))


def _tsv_cell(cell: Cell) -> str:
    if isinstance(cell, Figure):
        return "" if cell.value is None else cell.number()
    return _spreadsheet_text(cell) if isinstance(cell, str) else str(cell)


def _markdown_text(cell: Cell) -> str:
    return re.sub(r"([\\`*_\[\]<>|~&$])", r"\\\1", printable(cell)) if isinstance(cell, str) else str(cell)


def to_markdown(table: Table) -> str:
    rule = ["---:" if table.is_numeric(i) else "---" for i in range(len(table.columns))]
    rows = [map(_markdown_text, table.columns), rule, *(map(_markdown_text, row) for row in table.rows)]
    body = "\n".join(f"| {' | '.join(row)} |" for row in rows)
    return "\n\n".join([f"**{_markdown_text(table.title)}**", body, *map(_markdown_text, table.notes)]) + "\n"


_LATEX_MATH = {
    "α": r"\alpha", "κ": r"\kappa", "ρ": r"\rho", "τ": r"\tau", "Δ": r"\Delta", "≥": r"\geq", "≤": r"\leq",
    "−": "-", "×": r"\times", "±": r"\pm", "→": r"\to", "↑": r"\uparrow", "↓": r"\downarrow",
    "†": r"\dagger", "▲": r"\uparrow", "▼": r"\downarrow", "<": "<", ">": ">", "|": "|",
}  # fmt: skip
_LATEX = (
    {character: f"${command}$" for character, command in _LATEX_MATH.items()}
    | {character: f"\\{character}" for character in "&%$#_{}"}
    # After \\ or a rule, a bare [ or * would be read as that command's argument.
    | {character: f"{{{character}}}" for character in "[]*`"}
    | {"\\": r"\textbackslash{}", "~": r"\textasciitilde{}", "^": r"\textasciicircum{}"}
    | {"–": "--", "—": "---", "’": "'", "‘": "`", "“": "``", "”": "''", "…": r"\dots{}", '"': "''"}
)
_LATEX_ROWS_A_PAGE = 40
_LATEX_LETTERS = set("ÀÁÂÃÄÅÆÇÈÉÊËÌÍÎÏÑÒÓÔÕÖØÙÚÛÜÝßàáâãäåæçèéêëìíîïñòóôõöøùúûüýÿčćěłńřśšžżČŁŠŽ")


def _latex_character(character: str) -> str:
    if character in _LATEX:
        return _LATEX[character]
    # pdfLaTeX stops at a character that its fonts lack.
    return (
        character
        if character.isascii() or character in _LATEX_LETTERS
        else f"{{[}}U+{ord(character):04X}{{]}}"
    )


def _latex_text(text: str) -> str:
    escaped = re.sub("-(?=-)", "-{}", "".join(map(_latex_character, printable(text))))
    return re.sub(r"\$\\tau\$\\_(AP|b|c)\b", r"$\\tau_\\mathrm{\1}$", escaped)


def _latex_rows(row: Sequence[Cell], intervals_below: bool) -> list[str]:
    values, intervals = [], []
    for cell in row:
        figure = cell if isinstance(cell, Figure) else None
        values.append(_latex_text(figure.number().replace("-", "−") + figure.mark if figure else str(cell)))
        bounds = _latex_text(", ".join(figure.interval()).replace("-", "−")) if figure else ""
        intervals.append(bounds and rf"{{\scriptsize [{bounds}]}}")
    lines = (
        [values, intervals] if intervals_below else [list(map(" ".join, zip(values, intervals, strict=True)))]
    )
    return [" & ".join(map(str.strip, line)) + r" \\" for line in lines]


def to_latex(table: Table) -> str:
    """A table float, or one a page where it is long; needs \\usepackage{booktabs}."""
    alignment = "".join("r" if table.is_numeric(i) else "l" for i in range(len(table.columns)))
    wide = any(sum(isinstance(cell, Figure) and bool(cell.ci) for cell in row) > 2 for row in table.rows)
    size = [r"\footnotesize\setlength{\tabcolsep}{3pt}"] if wide or len(table.columns) > 5 else []
    rows = [line for row in table.rows for line in _latex_rows(row, wide)]
    lines = []
    for start in range(0, len(rows) or 1, _LATEX_ROWS_A_PAGE):
        caption = _latex_text(table.title + (" (continued)" if start else ""))
        lines += [r"\begin{table}[htbp]", r"\centering", rf"\caption{{{caption}}}", *size]
        lines += [
            rf"\begin{{tabular}}{{{alignment}}}",
            r"\toprule",
            *_latex_rows(table.columns, False),
            r"\midrule",
        ]
        lines += [*rows[start : start + _LATEX_ROWS_A_PAGE], r"\bottomrule", r"\end{tabular}"]
        if start + _LATEX_ROWS_A_PAGE < len(rows):
            lines += [r"\end{table}", r"\clearpage"]  # LaTeX holds only so many unplaced floats
    if table.notes:
        lines += [r"\par\smallskip\footnotesize\raggedright", *map(_latex_text, table.notes)]
    return "\n".join([*lines, r"\end{table}"]) + "\n"
