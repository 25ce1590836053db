"""What a prompt asks for, and how a reply or label probabilities become a score."""

import re
import unicodedata
from collections.abc import Mapping
from typing import Literal, Self, TypeAlias

from pydantic import Field, model_validator

from judge.validation import Settings

Reading: TypeAlias = Literal["probabilities", "generate"]

_DECORATION = r"[\s*_`\"'“”\[\]()<>#]*"
_NUMBER = r"-?\d+(?:\.\d+)?"
_REFUSAL = re.compile(
    r"\b(?:i['’]?m sorry|i am sorry|i apologi[sz]e|i (?:can['’]?t|cannot|won['’]t)|(?:unable|not able) to)\b",
    re.I,
)


class Answer(Settings):
    """`labels` with their values, or a numeric `scale`. With neither, the reply is a free description."""

    labels: dict[str, float] | None = None
    scale: tuple[float, float] | None = None
    marker: str | None = Field(None, min_length=1)
    """The word before the colon of a verdict, as in "Relevance: 70"."""

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.labels is not None and self.scale is not None:
            raise ValueError("declare labels or scale, not both")
        if self.labels is not None:
            spellings = {label.strip().lower() for label in self.labels} - {""}
            if len(set(self.labels.values())) < 2 or len(spellings) < len(self.labels):
                raise ValueError("labels needs two or more values, under words that differ in more than case")
        if self.scale is not None and self.scale[0] >= self.scale[1]:
            raise ValueError("scale must be [lowest, highest]")
        return self

    @property
    def is_description(self) -> bool:
        return self.labels is None and self.scale is None

    def expected_value(self, probabilities: Mapping[str, float]) -> float:
        """The mean of the labels' values, with the probabilities renormalised over the labels."""
        assert self.labels is not None
        return sum(self.labels[label] * p for label, p in probabilities.items()) / sum(probabilities.values())

    def parse(self, reply: str) -> float | None:
        """The value of the reply's last verdict. If that one is invalid, no earlier one stands in for it."""
        text = "".join(c for c in unicodedata.normalize("NFKC", reply) if unicodedata.category(c) != "Cf")
        if self.marker:
            pattern = rf"(?<![^\W_]){re.escape(self.marker)}(?: score| rating)?[*_\"' ]*[:=]"
            if verdicts := list(re.finditer(pattern, text, re.I)):
                return self._leading_value(text[verdicts[-1].end() :], ending=r"(?![^\W_])")
        lines = [line for line in text.splitlines() if line.strip()]
        for line in reversed(lines):
            if re.fullmatch(
                rf"{_DECORATION}(?:{self._value_pattern()})(?:\s*/\s*\d+)?[.!]?{_DECORATION}\.?", line, re.I
            ):
                return self._leading_value(line, ending="")
        # "Yes, it does" is a verdict; "No doubt" and a list that starts "1." are not.
        if lines and self.labels and not re.match(rf"{_DECORATION}\d", lines[0]):
            return self._leading_value(lines[0], ending=r"[*_]*(?:[.,;:!]| [-–—] )")
        return None

    def _value_pattern(self) -> str:
        words = sorted(self.labels or (), key=len, reverse=True)
        return "|".join([rf"{_NUMBER}(?![^\W_])", *map(re.escape, words)])

    def _leading_value(self, text: str, ending: str) -> float | None:
        value = self._value_pattern()
        found = re.match(rf"{_DECORATION}((?>{value}))(?={ending})", text, re.I)
        if not found:
            return None
        rest = text[found.end() :].partition("\n")[0]
        low, high = self.scale or (0, max((self.labels or {"": 0}).values()))
        if denominator := re.match(rf"[*_ ]*(?:/|out of) *({_NUMBER})", rest, re.I):
            if float(denominator[1]) != high:
                return None
        elif re.match(rf"[.,]\d| *(?:\([^)]*\))? *(?:[-–—~/]|or\b|to\b) *(?:{value})(?![^\W_])", rest, re.I):
            return None  # a range or a hedge, such as the prompt's own "1-100" repeated
        if self.labels is not None:
            return {label.lower(): worth for label, worth in self.labels.items()}.get(found[1].lower())
        return float(found[1]) if low <= float(found[1]) <= high else None


def is_refusal(reply: str) -> bool:
    return bool(_REFUSAL.search(reply))
