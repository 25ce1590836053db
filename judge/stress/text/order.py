"""Words out of order. Order says who does what to whom, so none of these is meant to keep the meaning."""

from collections.abc import Callable, Sequence

from judge.stress.kinds import RATES, Draw, Kind, Need, Source
from judge.stress.text.words import ADJECTIVE, NOUN, Words, share_of


def _permuted(text: str, draw: Draw, groups: Callable[[Words], Sequence[Sequence[int]]]) -> str:
    words = Words(text)
    edits = {}
    for places in groups(words):
        for place, other in zip(places, draw.random.sample(places, len(places)), strict=True):
            edits[place] = words.words[other]
    return words.edited(edits)


def _trigrams(words: Words) -> list[range]:
    return [range(start, min(start + 3, len(words))) for start in range(0, len(words), 3)]


def _nouns_and_adjectives(text: str, draw: Draw) -> str:
    return _permuted(text, draw, lambda words: [words.tagged(NOUN), words.tagged(ADJECTIVE)])


def _all_words(text: str, draw: Draw) -> str:
    return _permuted(text, draw, lambda words: [range(len(words))])


def _all_but_nouns_and_adjectives(text: str, draw: Draw) -> str:
    return _permuted(
        text, draw, lambda words: [sorted({*range(len(words))} - {*words.tagged(NOUN, ADJECTIVE)})]
    )


def _within_trigrams(text: str, draw: Draw) -> str:
    return _permuted(text, draw, _trigrams)


def _of_trigrams(text: str, draw: Draw) -> str:
    words = Words(text)
    groups = _trigrams(words)
    draw.random.shuffle(groups)
    return words.edited(dict(enumerate(words.words[place] for group in groups for place in group)))


def _swap_words(text: str, draw: Draw) -> str:
    words = Words(text)
    order = list(words.words)
    for place in share_of(range(len(order) - 1), draw, len(order)):
        order[place : place + 2] = order[place + 1], order[place]
    return words.edited(dict(enumerate(order)))


def _shuffle(
    name: str,
    description: str,
    apply: Callable[[str, Draw], str],
    *needs: Need,
    also: tuple[Source, ...] = (),
) -> Kind:
    return Kind(name, "text", "shuffle", description, (Source.HENDRIKSEN, *also), apply, False, needs=needs)


KINDS = (
    _shuffle(
        "shuffle_nouns_and_adj", "Permute the nouns, and the adjectives", _nouns_and_adjectives, Need.TAGGER
    ),
    _shuffle("shuffle_all_words", "Permute all words", _all_words, also=(Source.ADAROBUSTNESS,)),
    _shuffle(
        "shuffle_allbut_nouns_and_adj",
        "Permute all words but the nouns and adjectives",
        _all_but_nouns_and_adjectives,
        Need.TAGGER,
    ),
    _shuffle("shuffle_within_trigrams", "Permute the words within each group of three", _within_trigrams),
    _shuffle("shuffle_trigrams", "Permute the groups of three words", _of_trigrams),
    Kind(
        "random_word_swap",
        "text",
        "shuffle",
        "Swap a share of the words with the next one",
        (Source.ADAROBUSTNESS, Source.MMCBENCH),
        _swap_words,
        False,
        RATES,
    ),
)
