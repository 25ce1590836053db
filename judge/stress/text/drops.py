"""Words taken out, or masked by their place or part of speech. A judge should notice."""

from collections.abc import Callable, Iterable

from judge.stress.kinds import RATES, Draw, Kind, Need, Source
from judge.stress.text.words import NOUN, VERB, Words, one_of, share_of

UNKNOWN = "[UNK]"


def _mask(name: str, what: str, places: Callable[[Words, Draw], Iterable[int]], *needs: Need) -> Kind:
    def apply(text: str, draw: Draw) -> str:
        words = Words(text)
        return words.edited(dict.fromkeys(places(words, draw), UNKNOWN))

    description = f"Put {UNKNOWN} for {what}"
    return Kind(name, "text", "drop", description, (Source.ADAROBUSTNESS,), apply, False, needs=needs)


def _all_but(words: Words, *tags: str) -> set[int]:
    return {*range(len(words))} - {*words.tagged(*tags)}


def _delete_words(text: str, draw: Draw) -> str:
    words = text.split()
    if len(words) < 2:
        return text
    deleted = set(share_of(range(len(words)), draw))
    return " ".join(word for place, word in enumerate(words) if place not in deleted)


KINDS = (
    _mask("drop_nouns", "every noun", lambda words, _: words.tagged(NOUN), Need.TAGGER),
    _mask("drop_one_noun", "one noun", lambda words, draw: one_of(words.tagged(NOUN), draw), Need.TAGGER),
    _mask("drop_verbs", "every verb", lambda words, _: words.tagged(VERB), Need.TAGGER),
    _mask("drop_one_verb", "one verb", lambda words, draw: one_of(words.tagged(VERB), draw), Need.TAGGER),
    _mask(
        "drop_nouns_and_verbs", "every noun and verb", lambda words, _: words.tagged(NOUN, VERB), Need.TAGGER
    ),
    _mask("only_nouns", "all but the nouns", lambda words, _: _all_but(words, NOUN), Need.TAGGER),
    _mask("only_verbs", "all but the verbs", lambda words, _: _all_but(words, VERB), Need.TAGGER),
    _mask(
        "only_nouns_and_verbs",
        "all but the nouns and verbs",
        lambda words, _: _all_but(words, NOUN, VERB),
        Need.TAGGER,
    ),
    _mask("drop_first", "the first word", lambda words, _: [0]),
    _mask("drop_last", "the last word", lambda words, _: [len(words) - 1]),
    _mask("drop_first_and_last", "the first and the last word", lambda words, _: [0, len(words) - 1]),
    Kind(
        "random_word_delete",
        "text",
        "drop",
        "Delete a share of the words",
        (Source.ADAROBUSTNESS, Source.MMCBENCH),
        _delete_words,
        False,
        RATES,
    ),
)
