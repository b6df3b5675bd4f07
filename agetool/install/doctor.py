"""Checking an install, and reporting which device each step will run on.

Libraries are imported only after a guarded attempt, so that this works on a broken install.
"""

import platform
import re
from dataclasses import dataclass, field
from fractions import Fraction
from importlib import import_module, metadata

from agetool.errors import is_lack_of_memory
from agetool.networks import devices

LIBRARIES = {
    "cv2": "OpenCV",
    "onnxruntime": "ONNX Runtime",
    "av": "PyAV",
    "insightface": "InsightFace",
}
ONNX_RUNTIME_PACKAGE = re.compile(
    r"onnxruntime([-_](gpu|directml|openvino|rocm|migraphx|qnn|cann|training))?"
)


@dataclass
class Diagnosis:
    """What `agetool doctor` prints: facts by label, and problems with their remedies."""

    facts: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def doctor() -> Diagnosis:
    diagnosis = Diagnosis({"Python": f"{platform.python_version()}, on {platform.platform()}"})
    installed = {
        package.name.lower(): package.version
        for package in metadata.distributions()
        if package.name
    }
    if len(runtimes := sorted(filter(ONNX_RUNTIME_PACKAGE.fullmatch, installed))) > 1:
        diagnosis.problems.append(
            f"{' and '.join(runtimes)} are installed together. They share their files, so the last "
            f"one installed wins, or neither works. {devices.ONNX_REMEDY}"
        )
    diagnosis.facts["torch"] = installed.get("torch", "missing")
    for module, name in LIBRARIES.items():
        try:
            diagnosis.facts[name] = import_module(module).__version__
        except (ImportError, OSError, AttributeError) as error:
            diagnosis.problems.append(explain_import_error(error, name))
            return diagnosis
    _add_devices(diagnosis)
    return diagnosis


def explain_import_error(error: Exception, name: str = "A library") -> str:
    """Return the cause and remedy of a failed import, as one line."""
    if is_lack_of_memory(error):
        return "Memory ran out while agetool was starting. Close other programs."
    if missing := re.search(r"lib(GL|glib|gthread|xcb)[\w.-]*", str(error)):
        return (
            f"OpenCV cannot load, since {missing[0]} is missing. Install it: on Debian or Ubuntu, "
            "`apt install libgl1 libglib2.0-0`; on Fedora, `dnf install mesa-libGL glib2`."
        )
    remedy = devices.ONNX_REMEDY if "onnxruntime" in str(error) else "Install agetool again."
    return f"{name} cannot load ({' '.join(str(error).split())}). {remedy}"


def _add_devices(diagnosis: Diagnosis) -> None:
    """Add the hardware, and the device that each step will use."""
    from agetool.networks.runtime import onnx_fault
    from agetool.pipeline.pools import cores, free_memory

    diagnosis.facts["Processor"] = f"{cores()} cores, and {free_memory() / 1e9:.1f} GB free"
    gpu, torch_device, onnx_device = "none: no NVIDIA driver was found", "cpu", "cpu"
    if devices.has_driver():
        gpu = "an NVIDIA driver is installed"
        if not (fault := devices.torch_fault()):
            gpu, torch_device = import_module("torch").cuda.get_device_name(), "cuda"
            onnx_device = "cpu" if (fault := onnx_fault()) else "cuda"
        if fault:
            diagnosis.problems.append(f"CUDA is present, but {fault}")
    diagnosis.facts |= {
        "GPU": gpu,
        "Detection, mesh, parser and recognition": onnx_device,
        "CAAE and training": torch_device,
        "Decoding": "cpu",
        "Encoding H.264 and HEVC": "NVENC" if torch_device == "cuda" and _has_nvenc() else "cpu",
    }


def _has_nvenc() -> bool:
    import av

    try:
        context = av.Codec("h264_nvenc", "w").create("video")
        context.width, context.height, context.pix_fmt = 640, 360, "yuv420p"
        context.time_base = Fraction(1, 25)
        context.open()
    except ValueError, av.FFmpegError:
        return False
    return True
