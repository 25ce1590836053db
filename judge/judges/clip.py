"""CLIPScore from a dual encoder. The score is the cosine itself: clipping SigLIP's negative ones would tie them."""

from collections.abc import Iterator, Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np
from pydantic import PositiveInt

from judge.errors import InputError
from judge.formats.pixels import PIXELS_VERSION, BadImage
from judge.formats.records import ImageRecord
from judge.judges.base import Outcome, Request
from judge.judges.checkpoints import Checkpoint
from judge.judges.embeddings import Embeddings, Encoded, Vector, cosine
from judge.judges.features import FeatureCache
from judge.judges.local import LocalSettings, Runtime
from judge.validation import validated

if TYPE_CHECKING:
    from judge.models.dual_encoder import DualEncoder


class ClipSettings(LocalSettings):
    adapter: str | None = None
    windows: PositiveInt = 1


class ClipJudge:
    def __init__(self, model: str, settings: ClipSettings, cache: FeatureCache) -> None:
        self.batch_size = settings.batch_size or 128
        self._settings, self._cache = settings, cache
        self._checkpoint = Checkpoint(model, settings.revision, cache)
        self._adapter = (
            Checkpoint(settings.adapter, None, cache, "adapter_config.json") if settings.adapter else None
        )
        self._bad_images: dict[str, str] = {}

    @cached_property
    def runtime(self) -> Runtime:
        has_int8_graph = self._checkpoint.config.get("model_type") in ("clip", "siglip")
        return Runtime.choose(self._settings, gpu_dtype="float32", has_int8_graph=has_int8_graph)

    @cached_property
    def identity(self) -> dict[str, Any]:
        adapter = {"adapter": self._adapter.identity} if self._adapter else {}
        about = {"kind": "clip", **self._checkpoint.identity, **adapter, **self.runtime.identity}
        return about | {"windows": self._settings.windows, "pixels": PIXELS_VERSION}

    def score(self, batch: Sequence[Request]) -> list[Outcome]:
        texts = self.encoded_texts([request.message.after for request in batch])
        images = self.encoded_images([request.image for request in batch])
        outcomes = []
        for request in batch:
            if request.image.digest not in images:
                outcomes.append(self.bad_image(request.image))
                continue
            text, cut = texts[request.message.after]
            details = {"truncated": True} if cut else {}
            outcomes.append(Outcome(cosine(text, images[request.image.digest][0]), details=details))
        return outcomes

    def embed_texts(self, texts: Sequence[str]) -> Vector:
        """One unit row for each text."""
        encoded = self.encoded_texts(texts)
        return np.stack([encoded[text][0] for text in texts])

    def embed_images(self, images: Sequence[ImageRecord]) -> Vector:
        """One unit row for each image; one that cannot be decoded is refused."""
        encoded = self.encoded_images(images)
        for image in images:
            if image.digest not in encoded:
                raise InputError(f"image {image.id!r}: {self._bad_images[image.digest]}")
        return np.stack([encoded[image.digest][0] for image in images])

    def encoded_texts(self, texts: Sequence[str]) -> dict[str, Encoded]:
        return self._texts.of(texts, lambda new: self._model.encode_texts(new, self._settings.windows))

    def encoded_images(self, images: Sequence[ImageRecord]) -> dict[str, Encoded]:
        """By digest, less those that cannot be decoded."""
        by_digest = {image.digest: image for image in images}

        def encode(digests: Sequence[str]) -> Iterator[Mapping[str, Encoded]]:
            for part in self._model.encode_images([by_digest[digest] for digest in digests]):
                self._bad_images |= {
                    name: str(bad) for name, bad in part.items() if isinstance(bad, BadImage)
                }
                yield {
                    name: (vector, False) for name, vector in part.items() if not isinstance(vector, BadImage)
                }

        return self._images.of(by_digest, encode)

    def bad_image(self, image: ImageRecord) -> Outcome:
        return Outcome(failure="bad_image", reply=self._bad_images[image.digest])

    @cached_property
    def _texts(self) -> Embeddings:
        return Embeddings(self._cache, self.identity | {"side": "text"})

    @cached_property
    def _images(self) -> Embeddings:
        return Embeddings(self._cache, self.identity | {"side": "image", "windows": None})

    @cached_property
    def _model(self) -> "DualEncoder":
        from judge.models.dual_encoder import DualEncoder

        return DualEncoder(self._checkpoint, self.runtime, self._adapter)


def build(model: str, settings: Mapping[str, Any], cache: FeatureCache) -> ClipJudge:
    return ClipJudge(model, validated(ClipSettings, settings, "a clip: judge"), cache)
