"""Words replaced through WordNet."""

from collections.abc import Callable
from functools import cache, partial
from typing import Any, TypeAlias

from judge.stress.kinds import RATES, Draw, Kind, Need, Source
from judge.stress.text.words import ADJECTIVE, NOUN, VERB, Words, share_of

Relation: TypeAlias = Callable[[Any], list[Any]]
"""From a WordNet sense to the related ones."""

_PARTS_OF_SPEECH = {NOUN: ("n", "NOUN"), VERB: ("v", "VERB"), ADJECTIVE: ("a", "ADJ")}
_INFLECTED = ("NNS", "VBD", "VBG", "VBN", "VBZ", "JJR", "JJS")
_OFFENSIVE = ("ethnic_slur.", "disparagement.", "obscenity.")
_NEEDS = (Need.TAGGER, Need.WORDNET)


@cache
def lemma_and_sense(word: str, tag: str) -> tuple[str, Any]:
    """A word's dictionary form, and its most frequent sense in that part of speech, or None."""
    from lemminflect import getLemma
    from nltk.corpus import wordnet

    letter, universal = _PARTS_OF_SPEECH[tag[:2]]
    # Without this step "men" would be a work force.
    lemma = next(iter(getLemma(word.lower(), universal)), word.lower()) if tag in _INFLECTED else word.lower()
    return lemma, next(iter(wordnet.synsets(lemma, letter)), None)


def _inflected(phrase: str, tag: str) -> str:
    from lemminflect import getInflection

    parts = phrase.split("_")
    if tag in _INFLECTED:
        head = 0 if tag.startswith(VERB) else -1
        parts[head] = next(iter(getInflection(parts[head], tag)), parts[head])
    return " ".join(parts)


def _is_offensive(entry: Any) -> bool:
    return any(domain.name().startswith(_OFFENSIVE) for domain in entry.usage_domains())


@cache
def _alternatives(word: str, tag: str, relation: Relation) -> list[str]:
    lemma, sense = lemma_and_sense(word, tag)
    if sense is None:
        return []
    # Capitals mark names and Latin ones. NLTK's order of relations differs between processes.
    related = (other for other in relation(sense) if not _is_offensive(other))
    names = {entry.name() for other in related for entry in other.lemmas() if not _is_offensive(entry)}
    names = {name for name in names if name.islower()}
    return sorted({_inflected(name, tag) for name in names - {lemma}} - {word.lower()})


def _same(sense: Any) -> list[Any]:
    return [sense]


def _broader(sense: Any) -> list[Any]:
    return sense.hypernyms()


def _narrower(sense: Any) -> list[Any]:
    return sense.hyponyms()


def _choices(
    words: Words, tags: tuple[str, ...], relation: Relation, draw: Draw
) -> tuple[dict[int, str], int]:
    """A related word for each content word that has one, and the number of content words."""
    content = words.content(*tags)
    found = {place: _alternatives(words.words[place], words.tags[place], relation) for place in content}
    return {place: draw.random.choice(options) for place, options in found.items() if options}, len(content)


def _replace_content(tags: tuple[str, ...], relation: Relation, text: str, draw: Draw) -> str:
    words = Words(text)
    choices, content = _choices(words, tags, relation, draw)
    return words.reworded({place: choices[place] for place in share_of(list(choices), draw, content)})


def _replace_any(text: str, draw: Draw) -> str:
    words = Words(text)
    choices, _ = _choices(words, tuple(_PARTS_OF_SPEECH), _same, draw)
    return words.reworded({place: choices[place] for place in share_of(list(choices), draw, len(words))})


def _insert_synonyms(text: str, draw: Draw) -> str:
    words = Words(text)
    synonyms = list(_choices(words, tuple(_PARTS_OF_SPEECH), _same, draw)[0].values())
    if not synonyms:
        return text
    added = draw.random.choices(synonyms, k=len(words))
    places = share_of(range(len(words)), draw)
    return words.edited({place: f"{words.words[place]} {added[place]}" for place in places})


def _first_synonym(tag: str, text: str, _: Draw) -> str:
    """As published: any sense in any part of speech, and no inflection."""
    from nltk.corpus import wordnet

    words = Words(text)
    for place in words.tagged(tag):
        word = words.words[place].lower()
        for name in (name for sense in wordnet.synsets(word) for name in sense.lemma_names()):
            if name.lower() != word:
                return words.edited({place: name.replace("_", " ")})
    return text


_wordnet_kind = partial(Kind, modality="text", needs=_NEEDS)

KINDS = (
    _wordnet_kind(
        "synonym_noun",
        group="synonym",
        description="Replace the first noun by its first WordNet synonym",
        sources=(Source.HENDRIKSEN,),
        apply=partial(_first_synonym, NOUN),
    ),
    _wordnet_kind(
        "synonym_adj",
        group="synonym",
        description="Replace the first adjective by its first WordNet synonym",
        sources=(Source.HENDRIKSEN,),
        apply=partial(_first_synonym, ADJECTIVE),
    ),
    _wordnet_kind(
        "synonyms",
        group="synonym",
        description="Replace a share of the nouns, verbs and adjectives by synonyms",
        sources=(Source.DODDA,),
        apply=partial(_replace_content, tuple(_PARTS_OF_SPEECH), _same),
        levels=(0.25, 0.5, 0.75),
    ),
    _wordnet_kind(
        "random_synonyms",
        group="synonym",
        description="Replace a share of all words by synonyms",
        sources=(Source.ADAROBUSTNESS, Source.MMCBENCH),
        apply=_replace_any,
        levels=RATES,
    ),
    _wordnet_kind(
        "hypernyms",
        group="word",
        description="Replace a share of the nouns by broader ones",
        sources=(Source.DODDA,),
        apply=partial(_replace_content, (NOUN,), _broader),
        keeps_meaning=False,
        levels=(0.25, 0.5),
    ),
    _wordnet_kind(
        "hyponyms",
        group="word",
        description="Replace a share of the nouns by narrower ones",
        sources=(Source.DODDA,),
        apply=partial(_replace_content, (NOUN,), _narrower),
        keeps_meaning=False,
        levels=(0.25, 0.5),
    ),
    _wordnet_kind(
        "random_word_insert",
        group="word",
        description="After a share of the words, insert a synonym of any word",
        sources=(Source.MMCBENCH,),
        apply=_insert_synonyms,
        levels=RATES,
    ),
)
