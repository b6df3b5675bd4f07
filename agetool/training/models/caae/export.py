"""Writing a trained CAAE: its tensors, its donors, and the ONNX graphs that run it on a CPU."""

import json
from pathlib import Path

import numpy as np
import onnx
import torch
from torch import Tensor, nn

from agetool.ageing.relief import Donors
from agetool.networks.caae import Caae, Maps
from agetool.networks.caae_file import Facts, write_tensors
from agetool.networks.caae_runtime import INPUTS
from agetool.networks.specs import DETAIL_SIZE, RACES, SEXES, TONE_SIZE
from agetool.training.engine.export import graph_of


class _Encoder(Caae):
    """The exporter traces only `forward`."""

    forward = Caae.encode  # type: ignore[assignment]


def _graph(
    network: nn.Module, inputs: dict[str, Tensor], outputs: list[str]
) -> tuple[bytes, list[str]]:
    """Return a graph without the network's own tensors, and the names of those that it needs."""
    model, own = graph_of(network, inputs, outputs, do_constant_folding=False), network.state_dict()
    needed = [tensor for tensor in model.graph.initializer if tensor.name in own]
    for tensor in needed:
        onnx.external_data_helper.set_external_data(tensor, "weights")
        tensor.ClearField("raw_data")
    return model.SerializeToString(), [tensor.name for tensor in needed]


def write_caae(caae: Caae, donors: Donors, path: Path, facts: Facts) -> None:
    arrays = {name: tensor.cpu().numpy() for name, tensor in caae.state_dict().items()}
    shapes = {
        "skin": (4, *TONE_SIZE[::-1]),
        "code": (caae.latent,),
        "age": (),
        "ages": (2,),
        "race": (len(RACES),),
        "sex": (len(SEXES),),
        "relief": (1, *DETAIL_SIZE[::-1]),
    }
    tensors_of = {}
    for name, kind, outputs in (("encode", _Encoder, ["z"]), ("generate", Caae, Maps._fields)):
        network = kind(**caae.sizes).eval()
        network.load_state_dict(caae.state_dict())
        inputs = {key: torch.zeros(1, *shapes[key]) for key in INPUTS[name]}
        graph, tensors_of[name] = _graph(network, inputs, list(outputs))
        arrays[f"graph.{name}"] = np.frombuffer(graph, np.uint8)
    arrays |= donors.arrays
    write_tensors(
        path, arrays, facts | {"network": json.dumps(caae.sizes), "graphs": json.dumps(tensors_of)}
    )
