"""Loading the ageing network, a conditional adversarial autoencoder (CAAE), from its file."""

import json
from pathlib import Path
from typing import TYPE_CHECKING

import cv2

from agetool.ageing.edit import Editor
from agetool.networks.caae_file import Facts, damaged, read_tensors
from agetool.networks.runtime import check_memory

if TYPE_CHECKING:
    from agetool.ageing.paper_edit import PaperEditor


def load_editor(path: Path, device: str | None = None) -> tuple[Editor | PaperEditor, Facts]:
    """Return the network and its file's metadata, which says if it has the paper's architecture."""
    arrays, facts = read_tensors(path)
    try:
        if "paper" not in facts:
            return Editor(arrays, device), facts
        from agetool.ageing.paper_edit import PaperEditor  # only this one needs torch on a CPU

        return PaperEditor.of(arrays, json.loads(facts["paper"]), device or "cpu"), facts
    except (KeyError, TypeError, ValueError, RuntimeError, cv2.error) as error:
        check_memory(error)
        raise damaged(path) from error
