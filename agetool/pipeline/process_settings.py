"""Process-wide settings, which the command line and workers apply but the library never does."""

import ctypes
import os
import platform
import signal
import sys

TRIM_THRESHOLD, MMAP_THRESHOLD = -1, -3  # glibc's mallopt parameters


def use_utf8_names() -> None:
    """Restart in UTF-8 mode under an ASCII locale, which cannot encode accented file names."""
    if sys.getfilesystemencoding() == "ascii" and "utf8" not in sys._xoptions:
        os.execv(sys.executable, [sys.executable, "-X", "utf8", *sys.orig_argv[1:]])


def tune(is_worker: bool = False) -> None:
    """Set thread counts, signals and the allocator. A worker is limited to one thread.

    The command line must call this before NumPy and OpenCV are imported.
    """
    # Their idle threads spin, and take the cores that the codecs need.
    os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")
    os.environ.setdefault("OPENCV_FOR_THREADS_NUM", "1")
    os.environ.setdefault("SVT_LOG", "1")  # the AV1 encoder prints its settings otherwise
    if is_worker:
        import cv2

        cv2.setNumThreads(1)
        os.environ["OMP_NUM_THREADS"] = "1"  # for torch, should it be loaded
        if torch := sys.modules.get("torch"):
            torch.set_num_threads(1)
    else:
        signal.signal(signal.SIGTERM, signal.default_int_handler)  # so that drafts are removed
    if sys.platform == "linux" and platform.libc_ver()[0] == "glibc":
        # Otherwise each frame's arrays go back to the kernel, and are faulted in again.
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(MMAP_THRESHOLD, 2**25)
        mallopt(TRIM_THRESHOLD, 2**28)
