"""Builds an ONNX graph of transformer layers, over values of shape [tokens, channels]."""

import math
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import onnxruntime
import torch
from onnx import TensorProto, helper, numpy_helper
from scipy.linalg import hadamard

CONTRIB = "com.microsoft"

# Without VNNI, x86 adds two products of an unsigned and a signed byte in 16 bits: 2 × 180 × 90 just fits.
_LIMIT = 90
_BLOCK = 32
_LARGEST_INLINE_BYTES = 1 << 16


class Graph:
    def __init__(self, *, int8: bool) -> None:
        self._int8 = int8
        self._nodes: list[Any] = []
        self._constants: dict[str, np.ndarray] = {}
        self._inputs: list[Any] = []
        self._step, self._zero_point = self.constant(np.float32(1 / _LIMIT)), self.constant(np.uint8(_LIMIT))

    def input(self, name: str, shape: Sequence[int | str], kind: int = TensorProto.FLOAT) -> str:
        self._inputs.append(helper.make_tensor_value_info(name, kind, shape))
        return name

    def constant(self, value: Any) -> str:
        name = f"constant{len(self._constants)}"
        self._constants[name] = np.asarray(
            value.detach().numpy() if torch.is_tensor(value) else value, order="C"
        )
        return name

    def op(self, kind: str, *inputs: str, also: Sequence[str] = (), **attributes: Any) -> str:
        """The name of the first output; `also` names further ones."""
        name = f"{kind}{len(self._nodes)}"
        self._nodes.append(helper.make_node(kind, inputs, [name, *also], **attributes))
        return name

    def reshape(self, value: str, *shape: int) -> str:
        return self.op("Reshape", value, self.constant(shape))

    def norm(self, value: str, norm: Any) -> str:
        weight = self.constant(norm.weight)
        if isinstance(norm, torch.nn.LayerNorm):
            return self.op("LayerNormalization", value, weight, self.constant(norm.bias), epsilon=norm.eps)
        return self.op("RMSNormalization", value, weight, epsilon=norm.variance_epsilon)

    def project(self, value: str, *linears: Any) -> list[str]:
        """Each linear layer applied to the value."""
        if self._int8:
            return self._project_int8(value, linears)
        weights = ([self.constant(tensor) for tensor in linear.parameters()] for linear in linears)
        return [self.op("Gemm", value, *weight_and_bias, transB=1) for weight_and_bias in weights]

    def _project_int8(self, value: str, linears: Sequence[Any]) -> list[str]:
        width = linears[0].in_features
        block = math.gcd(width, _BLOCK)
        mixer = torch.from_numpy(hadamard(block) / math.sqrt(block)).float()
        mixed = self.reshape(
            self.op("MatMul", self.reshape(value, -1, block), self.constant(mixer)), -1, width
        )
        highest, lowest = (self.op(kind, mixed, self.constant([1])) for kind in ("ReduceMax", "ReduceMin"))
        largest = self.op("Max", highest, self.op("Neg", lowest), self.constant(np.float32(1e-20)))
        scaled = self.op("Mul", mixed, self.op("Reciprocal", largest))
        quantised = self.op("QuantizeLinear", scaled, self._step, self._zero_point)
        outputs = []
        for linear in linears:
            weight = (linear.weight.reshape(-1, block) @ mixer).view(-1, width)
            output = self.op("Mul", self._product(quantised, weight), largest)
            outputs.append(
                output if linear.bias is None else self.op("Add", output, self.constant(linear.bias))
            )
        return outputs

    def _product(self, quantised: str, weight: torch.Tensor) -> str:
        steps = torch.maximum(weight.amax(dim=1), -weight.amin(dim=1)).clamp(min=1e-20) / _LIMIT
        whole = weight.div_(steps[:, None]).round_().to(torch.int8).T.contiguous()
        inputs = quantised, self.constant(whole), self._step, self.constant(steps), self._zero_point
        return self.op("MatMulIntegerToFloat", *inputs, domain=CONTRIB)

    def session(self, outputs: Sequence[str]) -> "Session":
        results = [helper.make_tensor_value_info(name, TensorProto.FLOAT, None) for name in outputs]
        # Weights are handed over in memory, since a serialised model may not exceed 2 GB.
        large = {
            name: value for name, value in self._constants.items() if value.nbytes > _LARGEST_INLINE_BYTES
        }
        constants = [
            _placeholder(name, value) if name in large else numpy_helper.from_array(value, name)
            for name, value in self._constants.items()
        ]
        graph = helper.make_graph(self._nodes, "layers", self._inputs, results, constants)
        opsets = [helper.make_opsetid("", 23), helper.make_opsetid(CONTRIB, 1)]
        return Session(
            helper.make_model(graph, opset_imports=opsets, ir_version=11).SerializeToString(), large
        )


class Session:
    def __init__(self, model: bytes, weights: Mapping[str, np.ndarray]) -> None:
        onnxruntime.disable_telemetry_events()
        options = onnxruntime.SessionOptions()
        options.intra_op_num_threads = torch.get_num_threads()
        options.log_severity_level = 3
        options.add_session_config_entry("session.force_spinning_stop", "1")
        self._weights = [onnxruntime.OrtValue.ortvalue_from_numpy(value) for value in weights.values()]
        options.add_external_initializers(list(weights), self._weights)
        self._session = onnxruntime.InferenceSession(model, options, providers=["CPUExecutionProvider"])

    def __call__(self, inputs: Mapping[str, torch.Tensor]) -> list[torch.Tensor]:
        arrays = {name: np.ascontiguousarray(tensor.numpy()) for name, tensor in inputs.items()}
        return [torch.from_numpy(output) for output in self._session.run(None, arrays)]


def _placeholder(name: str, value: np.ndarray) -> Any:
    tensor = TensorProto(name=name, data_type=helper.np_dtype_to_tensor_dtype(value.dtype), dims=value.shape)
    tensor.data_location = TensorProto.EXTERNAL
    tensor.external_data.add(key="location", value=name)
    return tensor
