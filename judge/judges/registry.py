"""From a judge's name and settings to the judge."""

import os
from collections.abc import Mapping
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any, Literal, TypedDict

from judge.errors import InputError
from judge.formats.files import StrPath, open_text
from judge.judges.base import Judge
from judge.judges.features import FeatureCache
from judge.prompting.templates import shipped_prompts
from judge.validation import parse_toml

DEFAULT_JUDGE = "clip:google/siglip2-base-patch16-224"
ENTRY_POINT_GROUP = "vlm_judge.judges"

_BACKENDS = {"clip": "judge.judges.clip", "vlm": "judge.judges.vlm", "openai": "judge.judges.openai"}
_PRESETS = Path(__file__).with_name("presets")


class JudgeOptions(TypedDict, total=False):
    """Settings of a judge. None means not given; a judge refuses those that it has no use for."""

    prompt: StrPath | None
    read: Literal["probabilities", "generate"] | None
    max_chars: int | None
    max_new_tokens: int | None
    revision: str | None
    quantize: Literal["none", "8bit", "4bit"] | None
    device: str | None
    dtype: Literal["float32", "bfloat16", "float16"] | None
    tiles: Literal["one", "model"] | None
    adapter: StrPath | None
    windows: int | None
    batch_size: int | None
    base_url: str | None
    detail: Literal["auto", "low", "high", "original"] | None
    image_size: int | None
    omit: list[str] | None
    param: Mapping[str, Any] | list[str] | None
    concurrency: int | None
    timeout: float | None
    price_input: float | None
    price_output: float | None


def presets() -> dict[str, Path]:
    return {path.stem: path for path in sorted(_PRESETS.glob("*.toml"))}


def build_judge(spec: StrPath, options: Mapping[str, Any], cache: FeatureCache) -> Judge:
    """`spec` is KIND:MODEL, a preset's name or a TOML file, whose settings `options` override."""
    spec = os.fspath(spec)
    given = {name: value for name, value in options.items() if value is not None}
    settings = {name: os.fspath(v) if isinstance(v, os.PathLike) else v for name, v in given.items()}
    if spec in presets() or spec.endswith(".toml"):
        return _from_file(presets().get(spec, Path(spec)), settings, cache)
    kind, _, model = spec.partition(":")
    if model and kind in _BACKENDS:
        return import_module(_BACKENDS[kind]).build(model, settings, cache)
    plugins = entry_points(group=ENTRY_POINT_GROUP)
    if kind in plugins.names:
        return plugins[kind].load()(model, **settings)
    kinds = ", ".join(f"{name}:MODEL" for name in [*_BACKENDS, *plugins.names])
    raise InputError(f"unknown judge {spec!r}; use {kinds}, a TOML file, or a preset: {', '.join(presets())}")


def _from_file(path: Path, overrides: Mapping[str, Any], cache: FeatureCache) -> Judge:
    with open_text(path) as file:
        settings = _with_paths_from(path.parent, parse_toml(file.read(), path))
    spec = settings.pop("judge", None)
    if not isinstance(spec, str) or spec.endswith(".toml"):
        raise InputError(f'{path}: needs a line such as judge = "vlm:MODEL"')
    try:
        return build_judge(spec, settings | dict(overrides), cache)
    except InputError as error:
        raise error if path.parent == _PRESETS else InputError(f"{path}: {error}") from None


def _with_paths_from(folder: Path, table: Mapping[str, Any]) -> dict[str, Any]:
    """Paths in a TOML file are relative to that file, and its keys may be spelt as flags are."""
    settings = {name.replace("-", "_"): value for name, value in table.items()}
    for name in ("prompt", "adapter"):
        value = settings.get(name)
        if isinstance(value, str) and value not in shipped_prompts() and (folder / value).exists():
            settings[name] = str(folder / value)
    kind, _, model = str(settings.get("judge", "")).partition(":")
    if kind != "openai" and model and (folder / model).is_dir():
        settings["judge"] = f"{kind}:{folder / model}"
    return settings
