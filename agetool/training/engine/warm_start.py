"""Starting a network from its exported ONNX file, in order to fine-tune it.

Exporting folds each batch norm into the convolution before it. This splits them again, with the
statistics of a batch of training samples, so that the network computes what the file does.
"""

from pathlib import Path

import numpy as np
import onnx
import torch
from onnx import numpy_helper
from torch import Tensor, nn

from agetool.errors import AgetoolError
from agetool.training.engine.task import Task, stacked

SAMPLES = 96  # from which the batch norms' statistics are taken
FILTER_DEVIATION = 0.06  # of the weights of a filter, as training leaves them


def _tensors(path: Path) -> tuple[dict[str, Tensor], list[list[Tensor]]]:
    """Return every tensor by its name, and each convolution's weights and bias in running order."""
    graph = onnx.load(path).graph
    stored = {
        tensor.name.removesuffix(".half"): torch.tensor(numpy_helper.to_array(tensor)).float()
        for tensor in graph.initializer
    }
    nodes = (node for node in graph.node if node.op_type == "Conv")
    return stored, [[stored[name] for name in node.input[1:]] for node in nodes]


@torch.no_grad()
def start_from(task: Task, path: Path) -> None:
    """Give `task.network` the weights in `path`, which must be of a network of the same sizes."""
    layers = [m for m in task.network.modules() if isinstance(m, nn.Conv2d | nn.BatchNorm2d)]
    named, remaining = _tensors(path)
    shapes = [layer.weight.shape for layer in layers if isinstance(layer, nn.Conv2d)]
    if sorted(shapes) != sorted(weight.shape for weight, _ in remaining):
        raise AgetoolError(
            f"{path} has other sizes than the recipe's [network]. "
            "Use the recipe that its model card names, or leave out --init."
        )
    task.network.load_state_dict(named, strict=False)  # whatever exporting did not fold
    scale = bias = torch.empty(0)

    def fill(layer: nn.Module, inputs: tuple[Tensor]) -> None:
        nonlocal scale, bias
        if isinstance(layer, nn.BatchNorm2d):
            variance, mean = torch.var_mean(inputs[0], (0, 2, 3))
            weight = scale * (variance + layer.eps).sqrt()
            state = {"running_mean": mean, "running_var": variance, "weight": weight}
            layer.load_state_dict(layer.state_dict() | state | {"bias": scale * mean + bias})
        elif layer.bias is None:  # a batch norm follows, and takes over the scale and the bias
            weight, bias = remaining.pop(0)
            scale = weight.flatten(1).std(1).clamp(1e-5) / FILTER_DEVIATION
            layer.load_state_dict({"weight": weight / scale[:, None, None, None]})
        else:
            layer.load_state_dict(dict(zip(("weight", "bias"), remaining.pop(0), strict=True)))

    hooks = [layer.register_forward_pre_hook(fill) for layer in layers]
    task.network.eval()
    task.losses(*stacked([task.sample(np.random.default_rng(n)) for n in range(SAMPLES)]))
    for hook in hooks:
        hook.remove()
