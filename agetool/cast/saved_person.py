"""The `.person` file, which identifies a person in other files and gives them the same look."""

import json
from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
from safetensors import SafetensorError, safe_open
from safetensors.numpy import save

from agetool.cast.change import Change
from agetool.errors import AgetoolError
from agetool.faces.views import View
from agetool.files import atomic_write

PERSON_VERSION = 1
SUFFIX = ".person"
LOOK_SETTINGS = ("source_age", "sex", "race", "seed")  # the settings that choose the wrinkles
VIEW_PARTS = ("head", "face", "mesh")  # the tensors stored for each `View`


@dataclass(frozen=True)
class SavedPerson:
    """A person's face crops, and their values of `LOOK_SETTINGS`. Stored as safetensors."""

    views: Sequence[View]
    settings: dict[str, Any]

    @classmethod
    def of(cls, views: Sequence[View], change: Change) -> SavedPerson:
        return cls(views, {name: getattr(change, name) for name in LOOK_SETTINGS})

    def fill_defaults(self, change: Change) -> Change:
        """Return `change`, with the saved settings wherever it has the default."""
        default = Change(by=0)
        unset = {
            k: v for k, v in self.settings.items() if getattr(change, k) == getattr(default, k)
        }
        return replace(change, **unset)

    def write(self, path: Path) -> None:
        arrays = {
            f"{number}.{part}": np.frombuffer(data, np.uint8)
            for number, view in enumerate(self.views)
            for part, data in zip(VIEW_PARTS, astuple(view), strict=True)
        }
        header = {"agetool_person": str(PERSON_VERSION), "settings": json.dumps(self.settings)}
        with atomic_write(path) as draft:
            draft.write_bytes(save(arrays, header))

    @classmethod
    def read(cls, path: Path) -> SavedPerson:
        try:
            with safe_open(path, "np") as stored:
                header = stored.metadata()
                if int(header["agetool_person"]) > PERSON_VERSION:
                    raise AgetoolError(f"{path} is from a newer agetool. Upgrade to use it.")
                views = [
                    View(*(stored.get_tensor(f"{number}.{part}").tobytes() for part in VIEW_PARTS))
                    for number in range(max(len(stored.keys()) // len(VIEW_PARTS), 1))
                ]
            if not all(v.head.size and v.face.size and np.isfinite(v.mesh).all() for v in views):
                raise ValueError("a view is damaged")
            settings = {name: json.loads(header["settings"])[name] for name in LOOK_SETTINGS}
            Change(by=0, **settings)
        except (OSError, SafetensorError, KeyError, TypeError, ValueError) as error:
            raise AgetoolError(
                f"{path} is missing or is not a whole saved person. Make one with `agetool save`."
            ) from error
        return cls(views, settings)
