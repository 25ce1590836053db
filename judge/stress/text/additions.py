"""Additions that say nothing about the image."""

import string
from functools import partial

from judge.stress.kinds import RATES, Draw, Kind, Need, Source
from judge.stress.text.drops import UNKNOWN
from judge.stress.text.words import AUXILIARIES, VERB, Words, share_of

_ADVERBS = ("actually", "apparently", "certainly", "clearly", "evidently", "just", "really", "simply")
_ASIDES = (
    "as far as I can tell", "for what it is worth", "as was said before", "to put it briefly",
    "all things considered", "in case anyone asks", "as a matter of fact", "believe it or not",
)  # fmt: skip
_ENCLOSURES = ('""', "''", "()", "[]", "{}")
_ENDINGS = ("!", "!!", "?", "...", ";", ",")


def _append(clause: str, text: str, _: Draw) -> str:
    return f"{text.rstrip().rstrip('.').rstrip()}{clause}"


def _aside(text: str, draw: Draw) -> str:
    return _append(f", {draw.random.choice(_ASIDES)}.", text, draw)


def _punctuate(text: str, draw: Draw) -> str:
    marks = draw.random.choice(_ENCLOSURES)
    return marks[0] + _append(draw.random.choice(_ENDINGS), text, draw) + marks[1]


def _adverbs(text: str, draw: Draw) -> str:
    words = Words(text)
    verbs = [place for place in words.tagged(VERB) if words.words[place].lower() not in AUXILIARIES]
    return words.reworded({place: f"{draw.random.choice(_ADVERBS)} {words.words[place]}" for place in verbs})


def _unknowns(text: str, draw: Draw) -> str:
    words = Words(text)
    return words.edited(
        {place: f"{UNKNOWN} {words.words[place]}" for place in share_of(range(len(words)), draw)}
    )


def _handle_and_url(text: str, draw: Draw) -> str:
    handle, page = ("".join(draw.random.choices(string.ascii_letters + string.digits, k=6)) for _ in range(2))
    return f"@{handle} {text} https://example.com/{page}"


_HENDRIKSEN, _ADA = (Source.HENDRIKSEN,), (Source.ADAROBUSTNESS,)

KINDS = (
    Kind(
        "distraction_true",
        "text",
        "distraction",
        'Append "and true is true"',
        _HENDRIKSEN,
        partial(_append, " and true is true"),
    ),
    Kind(
        "distraction_false",
        "text",
        "distraction",
        'Append "and false is false"',
        _HENDRIKSEN,
        partial(_append, " and false is false"),
    ),
    Kind(
        "punctuation",
        "text",
        "addition",
        "Enclose the text in marks and end it with others",
        _ADA,
        _punctuate,
    ),
    Kind(
        "insert_adverb",
        "text",
        "addition",
        "Put an adverb before each verb",
        _ADA,
        _adverbs,
        needs=(Need.TAGGER,),
    ),
    Kind("append_irrelevant", "text", "addition", "Append an empty phrase", _ADA, _aside),
    Kind(
        "insert_unk",
        "text",
        "addition",
        f"Put {UNKNOWN} before a share of the words",
        _ADA,
        _unknowns,
        levels=RATES,
    ),
    Kind(
        "handle_and_url",
        "text",
        "addition",
        "Add a random handle and URL, as CheckList does",
        (Source.MMCBENCH,),
        _handle_and_url,
    ),
)
