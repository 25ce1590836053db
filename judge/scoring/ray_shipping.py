"""Takes a judge and its requests to a machine that shares no disk with this one."""

import copy
import hashlib
import io
import json
import pickle
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path
from typing import Any

from filelock import FileLock
from ray import cloudpickle

from judge.errors import InputError
from judge.formats.pixels import BadImage
from judge.formats.records import ImageRecord
from judge.judges.base import Judge, Request
from judge.judges.checkpoints import Checkpoint
from judge.judges.features import FeatureCache

PIECE_BYTES = 32 * 2**20


@dataclass(frozen=True)
class _Carried:
    content: bytes | BadImage

    def __call__(self) -> bytes:
        if isinstance(self.content, BadImage):
            raise self.content
        return self.content


def with_image_bytes(batch: Sequence[Request]) -> list[Request]:
    carried: dict[ImageRecord, ImageRecord] = {}
    for image in dict.fromkeys(request.image for request in batch):
        try:
            carried[image] = replace(image, read=_Carried(image.read()))
        except (BadImage, OSError) as error:
            carried[image] = replace(image, read=_Carried(BadImage(str(error))))
    return [replace(request, image=carried[request.image]) for request in batch]


@dataclass(frozen=True)
class _Model:
    source: str
    revision: str
    config_name: str
    files: dict[str, int] | None
    """For a folder, its files and their sizes."""


class Parcel:
    """A pickled judge. Its feature cache and its models' folders are found anew where it is unpacked."""

    def __init__(self, judge: Judge) -> None:
        self.identity = json.dumps(dict(judge.identity), sort_keys=True)
        self.models: list[_Model] = []
        packed = io.BytesIO()
        pickler = cloudpickle.CloudPickler(packed)
        pickler.persistent_id = self._reference
        try:
            pickler.dump(_unloaded(judge))
        except (TypeError, AttributeError, pickle.PicklingError) as error:
            raise InputError(f"this judge cannot be sent to Ray's workers: {error}") from None
        self._packed = packed.getvalue()

    def piece(self, model: int, name: str, start: int) -> bytes:
        """On the driver: part of a file of a model's folder."""
        with (Path(self.models[model].source) / name).open("rb") as file:
            file.seek(start)
            return file.read(PIECE_BYTES)

    def unpack(self, cache: FeatureCache, fetch: Callable[[int, str, int], bytes]) -> Judge:
        """On a worker. `fetch` asks the driver for a `piece`."""

        class Unpickler(pickle.Unpickler):
            def persistent_load(_, reference: Any) -> FeatureCache | Checkpoint:
                return cache if reference == "cache" else self._checkpoint(reference, cache, fetch)

        judge = Unpickler(io.BytesIO(self._packed)).load()
        if (identity := json.dumps(dict(judge.identity), sort_keys=True)) != self.identity:
            raise InputError(
                f"a worker's judge is {identity}, not {self.identity}; "
                "every node needs the same version of vlm-judge"
            )
        return judge

    def _reference(self, value: object) -> str | int | None:
        if isinstance(value, Checkpoint):
            source, files = value.source, None
            if value.is_folder:
                source = str(Path(source).resolve())
                files = {path.name: path.stat().st_size for path in Path(source).iterdir() if path.is_file()}
            self.models.append(_Model(source, value.revision, value.config_name, files))
            return len(self.models) - 1
        return "cache" if isinstance(value, FeatureCache) else None

    def _checkpoint(
        self, index: int, cache: FeatureCache, fetch: Callable[[int, str, int], bytes]
    ) -> Checkpoint:
        model = self.models[index]
        if model.files is None:
            return Checkpoint(model.source, model.revision, cache, model.config_name)
        if (Path(model.source) / model.config_name).is_file():
            here = Checkpoint(model.source, None, cache, model.config_name)
            if here.revision == model.revision:
                return here
        home = cache.folder / "models" / hashlib.sha256(model.revision.encode()).hexdigest()[:32]
        folder = home / Path(model.source).name
        folder.mkdir(parents=True, exist_ok=True)
        with FileLock(f"{home}.lock"):
            for name, size in model.files.items():
                if not (folder / name).is_file() or (folder / name).stat().st_size != size:
                    with (folder / name).open("wb") as file:
                        for start in range(0, size, PIECE_BYTES):
                            file.write(fetch(index, name, start))
        return Checkpoint(str(folder), None, cache, model.config_name)


def _unloaded(judge: Judge) -> Judge:
    """Less what it has computed, such as its model, but with the device and precision chosen here."""
    bare = copy.copy(judge)
    for name in list(getattr(bare, "__dict__", ())):
        if name != "runtime" and isinstance(getattr(type(bare), name, None), cached_property):
            delattr(bare, name)
    return bare
