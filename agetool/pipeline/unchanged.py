"""Handing on a file in which nothing is edited."""

import os
import shutil
from pathlib import Path

from agetool.files import copy_date

WAYS = ("copy", "link", "skip")


def pass_on(source: Path, draft: Path, way: str) -> list[str]:
    """Return a note if it could not be done in the way that was asked."""
    notes = []
    if way == "link":
        try:
            os.link(source.resolve(), draft)
            return []
        except OSError:
            notes = ["It was copied, since no hard link can be made from that disk to this."]
    shutil.copyfile(source, draft)
    copy_date(source, draft)
    return notes
