"""Texts rewritten by a seq2seq model, a sentence at a time so that no long text is cut short."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import TypeAlias

from judge.stress.kinds import RATES, Draw, Kind, Need, Rewriter, Source
from judge.stress.text.words import ADJECTIVE, NOUN, VERB, Words, share_of, split_sentences

Rewrite: TypeAlias = Callable[[Sequence[str], Rewriter], list[str]]
"""Gives an empty string for a sentence on which the model failed."""

_BEAMS = 3


def _instructed(instruction: str, sentences: Sequence[str], model: Rewriter) -> list[str]:
    answers = model.answers([f"{instruction}: {sentence}" for sentence in sentences], _BEAMS)
    return list(map(_likeliest_rewording, sentences, answers))


def _likeliest_rewording(sentence: str, answers: Sequence[str]) -> str:
    """A small model's likeliest answer is mostly a copy."""
    words = Words(sentence.lower()).words
    return next((a for a in answers if Words(a.lower()).words != words), sentence if answers else "")


def _translated(source: str, target: str, sentences: Sequence[str], model: Rewriter) -> list[str]:
    answers = model.answers([f"Translate {source} to {target}: {sentence}" for sentence in sentences])
    return [
        next(iter(found), "") if sentence else "" for sentence, found in zip(sentences, answers, strict=True)
    ]


def _back_translated(sentences: Sequence[str], model: Rewriter) -> list[str]:
    return _translated("German", "English", _translated("English", "German", sentences, model), model)


def _sentences(texts: Sequence[str]) -> list[str]:
    return [sentence for text in texts for sentence in split_sentences(text)[::2] if Words(sentence).words]


def _rewrite_text(rewrite: Rewrite, text: str, draw: Draw) -> str:
    sentences = _sentences([text])
    rewritten = dict(zip(sentences, rewrite(sentences, draw.rewriter), strict=True))
    if not all(rewritten.values()):
        raise ValueError("the seq2seq model gave no answer, or one that did not end")
    return "".join(rewritten.get(part, part) for part in split_sentences(text))


def _content(words: Words) -> dict[int, str]:
    return {place: words.words[place].lower() for place in words.content(NOUN, VERB, ADJECTIVE)}


def _embedding_neighbours(text: str, draw: Draw) -> str:
    words = Words(text)
    content = _content(words)
    found = zip(content, draw.rewriter.neighbours(list(content.values())), strict=True)
    choices = {place: draw.random.choice(options) for place, options in found if options}
    return words.reworded({place: choices[place] for place in share_of(list(choices), draw, len(words))})


def _by_sentence(name: str, description: str, rewrite: Rewrite, *sources: Source) -> Kind:
    return Kind(
        name,
        "text",
        "rewrite",
        description,
        sources,
        partial(_rewrite_text, rewrite),
        needs=(Need.SEQ2SEQ,),
        prepare=lambda texts, model: rewrite(_sentences(texts), model),
    )


def _style(name: str, manner: str, *sources: Source) -> Kind:
    rewrite = partial(_instructed, f"Rewrite this sentence in {manner}")
    return _by_sentence(name, f"Rewrite in {manner}", rewrite, Source.ADAROBUSTNESS, *sources)


KINDS = (
    _by_sentence(
        "paraphrase",
        "Say the same in other words",
        partial(_instructed, "Paraphrase this sentence"),
        Source.DODDA,
        Source.MMCBENCH,
    ),
    _by_sentence(
        "back_translation",
        "Translate into German and back",
        _back_translated,
        Source.ADAROBUSTNESS,
        Source.MMCBENCH,
    ),
    _style("formal", "a formal style", Source.MMCBENCH),
    _style("casual", "a casual style"),
    _style("passive", "the passive voice"),
    _style("active", "the active voice"),
    # Published as synonyms, but the neighbours of "red" are "yellow" and "pink".
    Kind(
        "embedding_neighbours",
        "text",
        "word",
        "Replace a share of the words by their neighbours in embedding space",
        (Source.ADAROBUSTNESS,),
        _embedding_neighbours,
        False,
        RATES,
        (Need.TAGGER, Need.SEQ2SEQ),
        lambda texts, model: model.neighbours(
            [word for text in texts for word in _content(Words(text)).values()]
        ),
    ),
)
