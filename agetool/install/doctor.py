"""Finding out what will run where, and why. It imports nothing that it has not first tried."""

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
RUNTIME = re.compile(r"onnxruntime([-_](gpu|directml|openvino|rocm|migraphx|qnn|cann|training))?")


@dataclass
class Diagnosis:
    facts: dict[str, str] = field(default_factory=dict)
    problems: list[str] = field(default_factory=list)


def doctor() -> Diagnosis:
    checkup = Diagnosis({"Python": f"{platform.python_version()}, on {platform.platform()}"})
    installed = {own.name.lower(): own.version for own in metadata.distributions() if own.name}
    if len(runtimes := sorted(filter(RUNTIME.fullmatch, installed))) > 1:
        checkup.problems.append(
            f"{' and '.join(runtimes)} are installed together. They share their files, so the last "
            f"one installed wins, or neither works. {devices.ONNX_REMEDY}"
        )
    checkup.facts["torch"] = installed.get("torch", "missing")
    for module, name in LIBRARIES.items():
        try:
            checkup.facts[name] = import_module(module).__version__
        except (ImportError, OSError, AttributeError) as error:
            checkup.problems.append(explained(error, name))
            return checkup
    _place_the_work(checkup)
    return checkup


def explained(error: Exception, name: str = "A library") -> str:
    if is_lack_of_memory(error):
        return "Memory ran out while agetool was starting. Close other programs."
    if missing := re.search(r"lib(GL|glib|gthread|xcb)[\w.-]*", str(error)):
        return (
            f"OpenCV cannot load, since {missing[0]} is missing. Install it: on Debian or Ubuntu, "
            "`apt install libgl1 libglib2.0-0`; on Fedora, `dnf install mesa-libGL glib2`."
        )
    remedy = devices.ONNX_REMEDY if "onnxruntime" in str(error) else "Install agetool again."
    return f"{name} cannot load ({' '.join(str(error).split())}). {remedy}"


def _place_the_work(checkup: Diagnosis) -> None:
    from agetool.networks.runtime import onnx_fault
    from agetool.pipeline.pools import cores, free_memory

    checkup.facts["Processor"] = f"{cores()} cores, and {free_memory() / 1e9:.1f} GB free"
    gpu, large, small = "none: no NVIDIA driver was found", "cpu", "cpu"
    if devices.has_driver():
        gpu = "an NVIDIA driver is installed"
        if not (fault := devices.torch_fault()):
            gpu, large = import_module("torch").cuda.get_device_name(), "cuda"
            small = "cpu" if (fault := onnx_fault()) else "cuda"
        if fault:
            checkup.problems.append(f"CUDA is present, but {fault}")
    checkup.facts |= {
        "GPU": gpu,
        "Detection, mesh, parser and recognition": small,
        "CAAE and training": large,
        "Decoding": "cpu",
        "Encoding H.264 and HEVC": "NVENC" if large == "cuda" and _has_nvenc() else "cpu",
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
