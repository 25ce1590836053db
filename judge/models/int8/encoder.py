"""The layers of a CLIP, SigLIP or Idefics3 vision tower in int8."""

from collections.abc import Sequence
from typing import Any

import torch

from judge.errors import InputError
from judge.models.int8.graph import CONTRIB, Graph

_ACTIVATIONS = {"gelu_pytorch_tanh": "FastGelu", "gelu": "Gelu", "quick_gelu": "QuickGelu"}


class _Layers(torch.nn.Module):
    """Stands in for a run of encoder layers."""

    def __init__(self, layers: Sequence[Any], config: Any) -> None:
        super().__init__()
        if config.hidden_act not in _ACTIVATIONS:
            raise InputError(
                f"--quantize 8bit does not serve a vision tower with {config.hidden_act} on a CPU"
            )
        width, heads = config.hidden_size, config.num_attention_heads
        graph = Graph()
        stream = graph.input("tokens", ["tokens", width])
        for layer in layers:
            attention, normed = layer.self_attn, graph.norm(stream, layer.layer_norm1)
            projected = graph.project(normed, attention.q_proj, attention.k_proj, attention.v_proj)
            batched = [graph.reshape(value, 1, -1, width) for value in projected]
            attended = graph.op("MultiHeadAttention", *batched, num_heads=heads, domain=CONTRIB)
            stream = graph.op("Add", stream, *graph.project(attended, attention.out_proj))
            inner = graph.project(graph.norm(stream, layer.layer_norm2), layer.mlp.fc1)
            activated = graph.op(_ACTIVATIONS[config.hidden_act], *inner, domain=CONTRIB)
            stream = graph.op("Add", stream, *graph.project(activated, layer.mlp.fc2))
        self._session = graph.session([stream])

    def forward(
        self, hidden: torch.Tensor, attention_mask: torch.Tensor | None = None, **_: Any
    ) -> torch.Tensor:
        if attention_mask is not None:
            raise ValueError("the int8 vision tower takes no padded images")
        return torch.stack([self._session({"tokens": tokens})[0] for tokens in hidden])


def quantise_tower(tower: Any) -> None:
    tower.encoder.layers = torch.nn.ModuleList([_Layers(tower.encoder.layers, tower.config)])
