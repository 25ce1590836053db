"""The report's sections, in order. Each is a function from a Study to a Section, or to None to stay out."""

from collections.abc import Callable

from judge.reporting.section import Section
from judge.reporting.sections import bias, conclusion, gallery, labels, leaderboard, order, reproduction
from judge.reporting.study import Study

SECTIONS: tuple[Callable[[Study], Section | None], ...] = (
    conclusion.section,
    leaderboard.section,
    order.section,
    labels.section,
    bias.section,
    gallery.section,
    reproduction.section,
)
