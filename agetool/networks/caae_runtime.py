"""Running the CAAE on arrays: in ONNX Runtime on a CPU, which spares loading torch, or in torch.

A weights file holds the network's tensors once. Its two ONNX graphs refer to them by name.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, Protocol

import numpy as np

from agetool.networks.runtime import session_of

if TYPE_CHECKING:
    from agetool.networks.caae import Caae

# Each graph's inputs, which are the arguments of `Caae.encode` and of `Caae.forward`.
INPUTS = {
    "encode": ("skin", "age", "race", "sex"),
    "generate": ("skin", "code", "ages", "race", "sex", "relief"),
}


class CaaeRuntime(Protocol):
    """`Caae.encode` and `Caae.forward`, on anything that NumPy can make a batch of."""

    def encode(self, *inputs: Any) -> np.ndarray: ...
    def generate(self, *inputs: Any) -> Sequence[np.ndarray]: ...


class OnnxCaae:
    """Runs a face at a time, which on one core is as quick as a batch and takes less memory."""

    def __init__(self, arrays: dict[str, np.ndarray], tensors_of: dict[str, list[str]]) -> None:
        """`tensors_of` names the tensors that each graph needs."""
        self._sessions = {
            name: session_of(
                arrays[f"graph.{name}"].tobytes(),
                "cpu",
                tensors={key: arrays[key] for key in tensors_of[name]},
            )
            for name in INPUTS
        }

    def _run(self, name: str, inputs: Sequence[Any]) -> list[np.ndarray]:
        rows = (
            {
                key: np.array([value], np.float32)
                for key, value in zip(INPUTS[name], row, strict=True)
            }
            for row in zip(*inputs, strict=True)
        )
        outputs = (self._sessions[name].run(None, row) for row in rows)
        return list(map(np.concatenate, zip(*outputs, strict=True)))

    def encode(self, *inputs: Any) -> np.ndarray:
        return self._run("encode", inputs)[0]

    def generate(self, *inputs: Any) -> Sequence[np.ndarray]:
        return self._run("generate", inputs)


class TorchCaae:
    """Runs whole batches, on the device that the network is on."""

    def __init__(self, caae: Caae) -> None:
        self._caae = caae.requires_grad_(False).eval()

    def _tensors(self, inputs: Sequence[Any]) -> list[Any]:
        return [self._caae.knots.new_tensor(np.array(column)) for column in inputs]

    def encode(self, *inputs: Any) -> np.ndarray:
        return self._caae.encode(*self._tensors(inputs)).cpu().numpy()

    def generate(self, *inputs: Any) -> Sequence[np.ndarray]:
        return [maps.cpu().numpy() for maps in self._caae(*self._tensors(inputs))]
