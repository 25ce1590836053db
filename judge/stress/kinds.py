"""What a perturbation is: a kind, one of its severities, and the random draws that belong to an item."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from enum import StrEnum
from random import Random
from typing import Any, Literal, Protocol, TypeAlias

Modality: TypeAlias = Literal["text", "image"]

RATES = (0.1, 0.2, 0.3, 0.4, 0.5)


class Source(StrEnum):
    HENDRIKSEN = "hendriksen"
    ADAROBUSTNESS = "adarobustness"
    MMCBENCH = "mmcbench"
    DODDA = "dodda"
    IMAGENET_C = "imagenet-c"


class Need(StrEnum):
    TAGGER = "tagger"
    WORDNET = "wordnet"
    SEQ2SEQ = "seq2seq"
    IMAGECORRUPTIONS = "imagecorruptions"


class Rewriter(Protocol):
    def answers(self, prompts: Sequence[str], beams: int = 1) -> list[list[str]]:
        """Up to `beams` finished answers to each prompt, the likeliest first."""

    def neighbours(self, words: Sequence[str]) -> list[list[str]]:
        """The nearest other words in the model's vocabulary; none for a word that it lacks."""


@dataclass(frozen=True)
class Draw:
    """All that a perturbation may depend on besides its input."""

    random: Random
    level: float
    rewriter: Rewriter


@dataclass(frozen=True)
class Kind:
    name: str
    modality: Modality
    group: str
    description: str
    sources: tuple[Source, ...]
    apply: Callable[[Any, Draw], Any]
    """From a string to a string, or from RGB bytes of shape (height, width, 3) to the same."""
    keeps_meaning: bool = True
    levels: tuple[float, ...] = (1,)
    """The parameter of each severity."""
    needs: tuple[Need, ...] = ()
    prepare: Callable[[Sequence[str], Rewriter], object] | None = None
    """Puts the questions that `apply` will ask to the rewriter in batches, which is several times faster."""

    def settings(self) -> list["Setting"]:
        return [Setting(self, severity) for severity in range(1, len(self.levels) + 1)]

    def middle(self) -> "Setting":
        return Setting(self, len(self.levels) // 2 + 1)


@dataclass(frozen=True)
class Setting:
    kind: Kind
    severity: int

    @property
    def name(self) -> str:
        """Also a file's name, so it holds no colon."""
        return f"{self.kind.name}-{self.severity}" if len(self.kind.levels) > 1 else self.kind.name

    def draw(self, seed: int, item: str, rewriter: Rewriter) -> Draw:
        # The severity is left out of the seed, so that a higher one extends the damage of a lower one.
        random = Random(f"{seed}\n{self.kind.name}\n{item}")
        return Draw(random, self.kind.levels[self.severity - 1], rewriter)

    def describe(self) -> dict[str, Any]:
        kind = self.kind
        return {
            "kind": kind.name,
            "severity": self.severity,
            "modality": kind.modality,
            "group": kind.group,
            "keeps_meaning": kind.keeps_meaning,
        }
