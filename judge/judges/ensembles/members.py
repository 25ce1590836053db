"""What ensembles and cascades ask of the judges inside them."""

from typing import Any

from judge.errors import InputError
from judge.judges.base import Composite, Judge


def scoring_member(judge: Judge | Composite) -> Judge | Composite:
    prompt = getattr(judge, "prompt", None)
    if prompt and prompt.answer.is_description:
        raise InputError(f"{prompt.origin}: declares neither labels nor a scale, so it gives no scores")
    return judge


def describe(judge: Judge | Composite) -> dict[str, Any]:
    """A member's identity with its prompt, which a lone judge's manifest records apart."""
    prompt = getattr(judge, "prompt", None)
    return dict(judge.identity) | ({"prompt": prompt.describe()} if prompt else {})
