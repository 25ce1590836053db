"""A text as words that can be edited in place, with their parts of speech."""

import re
from collections.abc import Callable, Iterable, Mapping, Sequence
from functools import cache, cached_property, lru_cache
from typing import Any

from judge.stress.kinds import Draw

NOUN, VERB, ADJECTIVE = "NN", "VB", "JJ"
AUXILIARIES = frozenset(
    ("am", "is", "are", "was", "were", "be", "been", "being", "has", "have", "had", "do", "does", "did")
)

_STOP_WORDS = AUXILIARIES | {"other", "several", "many", "few", "same", "own", "such", "next", "front", "top"}
_WORD = re.compile(r"(\w+(?:['’-]\w+)*)")
_SENTENCE_GAP = re.compile(r"((?<=\w\w[.!?])\s+(?=[A-Z])|\s*\n\s*)")
_FINITE_VERBS = ("VBZ", "VBP", "MD")


class Words:
    """Whatever stands between the words, spaces and punctuation, survives every edit."""

    def __init__(self, text: str) -> None:
        parts = _WORD.split(text)
        self.text, self.gaps, self.words = text, parts[::2], parts[1::2]

    def __len__(self) -> int:
        return len(self.words)

    @cached_property
    def tags(self) -> tuple[str, ...]:
        """Penn Treebank tags."""
        return _text_tags(self.text)

    def tagged(self, *prefixes: str) -> list[int]:
        return [place for place, tag in enumerate(self.tags) if tag.startswith(prefixes)]

    def content(self, *prefixes: str) -> list[int]:
        return [place for place in self.tagged(*prefixes) if self.words[place].lower() not in _STOP_WORDS]

    def where(self, test: Callable[[str], object]) -> list[int]:
        return [place for place, word in enumerate(self.words) if test(word)]

    def edited(self, edits: Mapping[int, str]) -> str:
        words = (edits.get(place, word) for place, word in enumerate(self.words))
        return "".join(gap + word for gap, word in zip(self.gaps, [*words, ""], strict=True))

    def reworded(self, edits: Mapping[int, str]) -> str:
        """Edits that are other words: capitals and a preceding "a" or "an" follow."""
        fitted = {place: with_case_of(self.words[place], word) for place, word in edits.items()}
        for place, word in edits.items():
            if place and place - 1 not in edits and self.words[place - 1].lower() in ("a", "an"):
                vowel = re.match(r"(?!uni|us[eu]|eu|one)[aeiou]|hour|hon[eo]", word.lower())
                fitted[place - 1] = self.words[place - 1][0] + ("n" if vowel else "")
        return self.edited(fitted)


def with_case_of(model: str, word: str) -> str:
    return word[:1].upper() + word[1:] if model[:1].isupper() else word


def split_sentences(text: str) -> list[str]:
    """Sentences at the even places, and what stood between them at the odd ones."""
    return _SENTENCE_GAP.split(text)


def share_of(places: Sequence[int], draw: Draw, total: int | None = None) -> list[int]:
    """The draw's rate of `total` (by default, of the places), rounded and at least one, chosen at random."""
    count = int(draw.level * (len(places) if total is None else total) + 0.5 + 1e-9)
    return draw.random.sample(places, len(places))[: max(count, 1)]


def one_of(places: Sequence[int], draw: Draw) -> Iterable[int]:
    return [draw.random.choice(places)] if places else []


@cache
def _tagger() -> Any:
    from nltk.tag import PerceptronTagger

    return PerceptronTagger()


@lru_cache(maxsize=4096)
def _text_tags(text: str) -> tuple[str, ...]:
    return tuple(tag for sentence in split_sentences(text)[::2] for tag in _sentence_tags(sentence))


def _sentence_tags(sentence: str) -> list[str]:
    from lemminflect import getAllLemmas

    parts = _WORD.split(sentence)
    if len(parts) > 1 and getAllLemmas(parts[1].lower()):
        parts[1] = parts[1].lower()  # or "Brown dog" begins with a name
    tokens = [(part.strip(), place % 2) for place, part in enumerate(parts) if part.strip()]
    tagged = _tagger().tag([token for token, _ in tokens])
    words = [pair for pair, (_, is_word) in zip(tagged, tokens, strict=True) if is_word]
    return _with_caption_verb(words)


def _with_caption_verb(words: Sequence[tuple[str, str]]) -> list[str]:
    """Trained on news, the tagger takes the verbs of "a dog jumps" and "a baby playing" for nouns."""
    from lemminflect import getAllLemmas

    tags = [tag for _, tag in words]
    if not words or words[0][0].lower() not in ("a", "an", "one") or {*tags}.intersection(_FINITE_VERBS):
        return tags
    for place, (word, tag) in enumerate(words[2:], 2):
        is_inflected_verb = word not in getAllLemmas(word).get("VERB", (word,))
        could_be_verb = is_inflected_verb and word.endswith(("s", "ing"))
        if tags[place - 1] == "NN" and tag in ("NN", "NNS") and could_be_verb:
            tags[place] = "VBZ" if word.endswith("s") else "VBG"
        if tags[place] in ("VBG", "VBZ", "NNS"):
            break
    return tags
