"""The flags that choose and set up a judge, declared once for every command that judges."""

import functools
import inspect
import re
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

DryRun = Annotated[bool, typer.Option("--dry-run", help="Say what would be judged, and stop.")]

_JUDGE, _LOCAL, _API = "Judge", "Local models", "OpenAI-compatible servers"
_RAY_ADDRESS = re.compile(r"auto|local|\w+://.*|[\w.:\[\]-]+:\d+")


def _flag(kind: Any, panel: str, text: str, *names: str, **settings: Any) -> Any:
    return Annotated[kind | None, typer.Option(*names, help=text, rich_help_panel=panel, **settings)]


_FLAGS = {
    "judge": _flag(
        str,
        _JUDGE,
        "balanced-v1 (the default), clipscore, llava, clip:MODEL, vlm:MODEL, openai:MODEL, or a TOML file.",
    ),
    "prompt": _flag(str, _JUDGE, "yesno (the default), graded, paper, or a Jinja file."),
    "read": _flag(
        Literal["probabilities", "generate"], _JUDGE, "How the answer is read. Default: as the prompt says."
    ),
    "max_chars": _flag(int, _JUDGE, "Cut each field to this length before templating.", min=1),
    "max_new_tokens": _flag(int, _JUDGE, "The longest reply.", min=1),
    "store": _flag(
        Path, _JUDGE, "Where outcomes are kept. Default: $JUDGE_STORE, or your data folder.", metavar="DIR"
    ),
    "quantize": _flag(Literal["none", "8bit", "4bit"], _LOCAL, "8bit is faster on a CPU; 4bit saves memory."),
    "device": _flag(str, _LOCAL, "cpu, mps, cuda (all cards) or cuda:N. Default: the best there is."),
    "dtype": _flag(
        Literal["float32", "bfloat16", "float16"],
        _LOCAL,
        "Default: bfloat16 for a VLM on CUDA, else float32.",
    ),
    "revision": _flag(str, _LOCAL, "The hub model's commit, branch or tag."),
    "tiles": _flag(
        Literal["one", "model"], _LOCAL, "One tile an image (the default), or as many as the model makes."
    ),
    "adapter": _flag(str, _LOCAL, "A PEFT adapter for a dual encoder: a folder or a hub name."),
    "windows": _flag(int, _LOCAL, "A dual encoder reads a long text in up to this many windows.", min=1),
    "batch_size": _flag(int, _LOCAL, "Pairs judged between two writes to the store.", min=1),
    "ray": _flag(
        str,
        _LOCAL,
        "Run on Ray: on this machine, or on the cluster at HOST:PORT or auto.",
        metavar="[ADDRESS]",
    ),
    "workers": _flag(int, _LOCAL, "Ray workers. Default: one a GPU, or one for every 4 cores.", min=1),
    "base_url": _flag(str, _API, "The server's address. Default: $OPENAI_BASE_URL, or OpenAI."),
    "concurrency": _flag(int, _API, "Requests in flight. Default: 8.", min=1),
    "timeout": _flag(float, _API, "How long to wait for a reply. Default: 300.", metavar="SECONDS"),
    "omit": _flag(list[str], _API, "Leave out a parameter, such as temperature. Repeats.", metavar="PARAM"),
    "param": _flag(
        list[str], _API, "Add or change a parameter, such as seed=1. Repeats.", metavar="KEY=JSON"
    ),
    "detail": _flag(
        Literal["auto", "low", "high", "original"], _API, "OpenAI's image detail. Default: not sent."
    ),
    "image_size": _flag(int, _API, "Shrink images to this many pixels a side. Default: 1024."),
    "price_input": _flag(float, _API, "What you pay for a million input tokens.", metavar="PRICE"),
    "price_output": _flag(float, _API, "What you pay for a million output tokens.", metavar="PRICE"),
    "max_cost": _flag(
        float, _API, "Stop before this command spends more. Needs the prices.", metavar="AMOUNT"
    ),
    "batch": _flag(bool, _API, "Use the Batch API: cheaper, but it takes up to a day.", "--batch"),
}


def with_ray_address(arguments: Sequence[str]) -> list[str]:
    """Typer has no options with an optional value, so a --ray that no address follows gets an empty one."""
    return [
        "--ray=" if word == "--ray" and not _RAY_ADDRESS.fullmatch(following) else word
        for word, following in zip(arguments, [*arguments[1:], ""], strict=False)
    ]


def with_judge_flags(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags to a command that ends in `**settings`, which receives those that were given."""
    signature = inspect.signature(command)
    own = [
        parameter for parameter in signature.parameters.values() if parameter.kind != parameter.VAR_KEYWORD
    ]
    added = [
        inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=flag)
        for name, flag in _FLAGS.items()
        if name not in signature.parameters
    ]
    names = {parameter.name for parameter in added}

    @functools.wraps(command)
    def wrapper(**arguments: Any) -> None:
        command(
            **{name: value for name, value in arguments.items() if value is not None or name not in names}
        )

    wrapper.__signature__ = signature.replace(parameters=own + added)  # type: ignore[attr-defined]
    wrapper.__annotations__ = {parameter.name: parameter.annotation for parameter in own + added}
    return wrapper
