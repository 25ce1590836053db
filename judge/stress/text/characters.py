"""Typos and other damage inside words."""

import re
import string
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from random import Random
from typing import TypeAlias

from judge.stress.kinds import RATES, Draw, Kind, Source
from judge.stress.text.words import Words, one_of, share_of, with_case_of

Edit: TypeAlias = Callable[[str, Random], str]
"""Makes one change in a word, or returns a word that offers no place for it."""

_KEY_ROWS = ("qwertyuiop", "asdfghjkl", "zxcvbnm")
# Each row of a keyboard stands about half a key to the right of the one above.
_KEY_PLACES = {
    key: (row, column + row / 2) for row, keys in enumerate(_KEY_ROWS) for column, key in enumerate(keys)
}
_KEYBOARD = {
    key: [
        other
        for other, (r, c) in _KEY_PLACES.items()
        if other != key and max(abs(r - row), abs(c - column)) <= 1
    ]
    for key, (row, column) in _KEY_PLACES.items()
}
_OCR = {
    "a": ["o"], "b": ["6", "h"], "c": ["e"], "d": ["cl"], "e": ["c"], "g": ["9", "q"], "h": ["b", "li"],
    "i": ["1", "l"], "l": ["1", "I"], "m": ["rn"], "n": ["ri"], "o": ["0"], "s": ["5", "8"], "t": ["f"],
    "u": ["v"], "v": ["y"], "w": ["vv"], "z": ["2"], "0": ["O"], "1": ["l"], "5": ["S"], "8": ["B"],
}  # fmt: skip
_LEET = dict(zip("abegilostz", "4839110572", strict=True))
_CYRILLIC_TWINS = dict(
    zip("aceijopsxy", "\u0430\u0441\u0435\u0456\u0458\u043e\u0440\u0455\u0445\u0443", strict=True)
)
_SPELLING_SLIPS = (
    (r"ie", "ei"), (r"ei", "ie"), (r"([b-df-hj-np-tv-z])\1", r"\1"),
    (r"(?<=[aeiou])([lmnprst])(?=[aeiou])", r"\1\1"), (r"ph", "f"), (r"ck", "k"), (r"^wh", "w"),
    (r"ight", "ite"), (r"ough", "u"), (r"tion", "shun"), (r"ea", "ee"), (r"ee", "ea"), (r"oa", "o"),
    (r"ou", "ow"), (r"ow(?=[a-z])", "ou"), (r"ai", "ay"), (r"[iu]r", "er"), (r"(?<=..)er$", "ur"),
    (r"(?<=[^aeiou])le$", "el"), (r"(?<=..[^aeiou])y$", "ey"), (r"c(?=[eiy])", "s"), (r"(?<=..)ing$", "in"),
    (r"(?<=..)an$", "en"), (r"(?<=...)e$", ""),
)  # fmt: skip


def _at_a_character(change: Callable[[str], Sequence[str]]) -> Edit:
    """The edit that puts one of `change(character)` in the place of one character."""

    def edit(word: str, random: Random) -> str:
        places = [place for place, character in enumerate(word) if character.isalnum() and change(character)]
        if not places:
            return word
        place = random.choice(places)
        return word[:place] + random.choice(change(word[place])) + word[place + 1 :]

    return edit


def _lookup(table: Mapping[str, Sequence[str]]) -> Edit:
    return _at_a_character(lambda old: [with_case_of(old, new) for new in table.get(old.lower(), ())])


def _swap(word: str, random: Random) -> str:
    places = [place for place in range(len(word) - 1) if word[place] != word[place + 1]]
    if not places:
        return word
    place = random.choice(places)
    return word[:place] + word[place + 1] + word[place] + word[place + 2 :]


def _delete(word: str, random: Random) -> str:
    return _at_a_character(lambda _: [""])(word, random) if len(word) > 1 else word


def _split(word: str, random: Random) -> str:
    place = random.randrange(1, len(word)) if len(word) > 1 else 0
    return f"{word[:place]} {word[place:]}".strip()


def _misspell(word: str, random: Random) -> str:
    slips = [(pattern, slip) for pattern, slip in _SPELLING_SLIPS if re.search(pattern, word)]
    return re.sub(*random.choice(slips), word, count=1) if slips else word


_nearby = _lookup(_KEYBOARD)
_extra_nearby = _at_a_character(lambda old: [old + key for key in _KEYBOARD.get(old.lower(), ())])
_insert = _at_a_character(lambda old: [old + new for new in string.ascii_lowercase])
_replace = _at_a_character(lambda old: [new for new in string.ascii_lowercase if new != old.lower()])
_uppercase = _at_a_character(lambda old: [old.upper()] if old.islower() else [])
_repeat = _at_a_character(lambda old: [old * 2, old * 3])


def _any_typo(word: str, random: Random) -> str:
    return random.choice([_swap, _delete, _insert, _replace] if len(word) > 1 else [_insert, _replace])(
        word, random
    )


def _candidates(words: Words, edit: Edit, draw: Draw) -> dict[int, str]:
    edited = {place: edit(word, draw.random) for place, word in enumerate(words.words)}
    return {place: word for place, word in edited.items() if word != words.words[place]}


def _once(edit: Edit, text: str, draw: Draw) -> str:
    words = Words(text)
    candidates = _candidates(words, edit, draw)
    # A word's chance grows with its length, as it does when a character of the text is drawn.
    places = [place for place in candidates for _ in words.words[place]]
    return words.edited({place: candidates[place] for place in one_of(places, draw)})


def _at_rate(edit: Edit, text: str, draw: Draw) -> str:
    words = Words(text)
    candidates = _candidates(words, edit, draw)
    return words.edited({place: candidates[place] for place in share_of(list(candidates), draw, len(words))})


def _by_chance(text: str, draw: Draw) -> str:
    words = Words(text)
    candidates = _candidates(words, _replace, draw)
    return words.edited(
        {place: word for place, word in candidates.items() if draw.random.random() < draw.level}
    )


def _one_typo(name: str, description: str, edit: Edit) -> Kind:
    return Kind(name, "text", "typo", description, (Source.HENDRIKSEN,), partial(_once, edit))


def _graded(name: str, description: str, edit: Edit, *sources: Source) -> Kind:
    description = f"In a share of the words, {description}"
    return Kind(name, "text", "character", description, sources, partial(_at_rate, edit), levels=RATES)


_BOTH = (Source.ADAROBUSTNESS, Source.MMCBENCH)

KINDS = (
    _one_typo("char_swap", "Swap one pair of adjacent characters", _swap),
    _one_typo("missing_char", "Delete one character", _delete),
    _one_typo("extra_char", "Add one keyboard neighbour after a character", _extra_nearby),
    _one_typo("nearby_char", "Replace one character by a keyboard neighbour", _nearby),
    Kind(
        "probability_based_letter_change", "text", "typo",
        "Replace a letter in each word with probability 0.1", (Source.HENDRIKSEN,), _by_chance, levels=(0.1,),
    ),
    _graded("ocr", "misread a character as OCR does", _lookup(_OCR), *_BOTH),
    _graded("typos", "insert, delete, replace or swap a character", _any_typo, Source.ADAROBUSTNESS),
    _graded("keyboard", "hit a neighbouring key", _nearby, *_BOTH),
    _graded("spelling_error", "make a common slip of English spelling", _misspell, *_BOTH),
    _graded("random_char_insert", "insert a random letter", _insert, *_BOTH),
    _graded("random_char_replace", "replace a character by a random letter", _replace, *_BOTH),
    _graded("random_char_swap", "swap two adjacent characters", _swap, *_BOTH),
    _graded("random_char_delete", "delete a character", _delete, *_BOTH),
    _graded("uppercase", "make a letter a capital", _uppercase, Source.MMCBENCH),
    _graded("repeat_chars", "repeat a character", _repeat, Source.MMCBENCH),
    _graded("leet", "write a letter as a digit", _lookup(_LEET), Source.MMCBENCH),
    _graded("whitespace", "insert a space", _split, Source.MMCBENCH),
    _graded("homoglyphs", "put a Cyrillic twin for a letter", _lookup(_CYRILLIC_TWINS), Source.MMCBENCH),
)  # fmt: skip
