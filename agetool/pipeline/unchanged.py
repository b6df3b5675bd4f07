"""Copying or linking a file in which nothing is edited."""

import os
import shutil
from pathlib import Path

from agetool.files import copy_date

UNCHANGED_MODES = ("copy", "link", "skip")


def copy_or_link(source: Path, draft: Path, mode: str) -> list[str]:
    """Hard-link `source` as `draft` if `mode` is "link", or copy it. Return notes for the user."""
    notes = []
    if mode == "link":
        try:
            os.link(source.resolve(), draft)
            return []
        except OSError:
            notes = ["It was copied, since no hard link can be made from that disk to this."]
    shutil.copyfile(source, draft)
    copy_date(source, draft)
    return notes
