"""Checks that what a perturbation needs is installed, before any work is done."""

from collections.abc import Iterable
from importlib import import_module

from judge.errors import InputError
from judge.stress.kinds import Need

_MODULES = {
    Need.TAGGER: ("nltk", "lemminflect"),
    Need.WORDNET: ("nltk", "lemminflect"),
    Need.IMAGECORRUPTIONS: ("imagecorruptions",),
}
_NLTK_DATA = {Need.TAGGER: "taggers/averaged_perceptron_tagger_eng", Need.WORDNET: "corpora/wordnet"}


def require(needs: Iterable[Need]) -> None:
    wanted = sorted(set(needs))
    for module in (module for need in wanted for module in _MODULES.get(need, ())):
        try:
            import_module(module)
        except ImportError as error:
            hint = "install the system's libGL (Debian: libgl1)" if "libGL" in str(error) else None
            raise InputError(
                f"these perturbations need {module}, which cannot be imported ({error}); "
                + (hint or "in vlm-judge's folder, run pip install '.[stress]'")
            ) from None
    if any(need in _NLTK_DATA and not _nltk_has(_NLTK_DATA[need]) for need in wanted):
        raise InputError(
            "these perturbations need WordNet and NLTK's tagger; "
            "run: python -m nltk.downloader wordnet averaged_perceptron_tagger_eng"
        )


def _nltk_has(resource: str) -> bool:
    import nltk

    # NLTK's downloader leaves WordNet zipped.
    for name in (f"{resource}/", f"{resource}.zip"):
        try:
            nltk.data.find(name)
        except LookupError:
            continue
        return True
    return False
