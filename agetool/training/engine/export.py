"""Writing a trained network as ONNX, for ONNX Runtime."""

import io
import warnings
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import torch
from onnx import helper, numpy_helper

from agetool.files import atomic_write
from agetool.networks.weight_files import stamp

FULL_PRECISION_SIZE = 2000  # values; smaller tensors stay float32, since they take little room


def export_onnx(
    network: torch.nn.Module,
    example: torch.Tensor,
    outputs: list[str],
    path: Path,
    facts: dict[str, str],
    free_axes: dict[int, str] | None = None,
) -> None:
    """Trace `network` on `example` and write it, with `facts` as its metadata."""
    write_onnx(traced(network, example, outputs, free_axes), path, facts)


def traced(
    network: torch.nn.Module,
    example: torch.Tensor,
    outputs: list[str],
    free_axes: dict[int, str] | None = None,
) -> onnx.ModelProto:
    """Return the ONNX graph. Its input's batch axis, and any `free_axes`, take any size."""
    axes = {"input": {0: "batch", **(free_axes or {})}}
    return graph_of(network, {"input": example}, outputs, dynamic_axes=axes)


def graph_of(
    network: torch.nn.Module, inputs: dict[str, torch.Tensor], outputs: list[str], **options: Any
) -> onnx.ModelProto:
    """Trace `network` on named examples of its inputs. `options` are the exporter's."""
    buffer = io.BytesIO()
    with warnings.catch_warnings(action="ignore"):  # the tracing exporter needs no onnxscript
        torch.onnx.export(
            network,
            tuple(inputs.values()),
            buffer,  # type: ignore[arg-type]
            input_names=list(inputs),
            output_names=outputs,
            opset_version=17,
            dynamo=False,
            **options,
        )
    return onnx.load_from_string(buffer.getvalue())


def write_onnx(model: onnx.ModelProto, path: Path, facts: dict[str, str]) -> None:
    _store_as_half(model.graph)
    helper.set_model_props(model, stamp(path.stem) | facts)
    with atomic_write(path) as draft:
        onnx.save(model, draft)


def _store_as_half(graph: onnx.GraphProto) -> None:
    """Halve the file. ONNX Runtime folds the casts away on loading, and computes in float32."""
    for tensor in graph.initializer:
        values, name = numpy_helper.to_array(tensor), tensor.name
        if values.dtype == np.float32 and values.size > FULL_PRECISION_SIZE:
            tensor.CopyFrom(numpy_helper.from_array(values.astype(np.float16), f"{name}.half"))
            cast = helper.make_node("Cast", [tensor.name], [name], to=onnx.TensorProto.FLOAT)
            graph.node.insert(0, cast)
