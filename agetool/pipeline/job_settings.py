"""All that decides a job's result, with the files that it names read."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agetool.cast.sheet import CastSheet
from agetool.files import file_digest
from agetool.pipeline.models import Models
from agetool.pipeline.request import Request, beyond_defaults
from agetool.pipeline.selection import Reference


@dataclass(frozen=True)
class JobSettings:
    """A request, with the files that it names read."""

    request: Request
    models: Models
    sheet: CastSheet | None
    references: Sequence[Reference]
    excluded: Sequence[Reference]

    @property
    def colorspace(self) -> str | None:
        return self.request.colorspace or (self.sheet.colorspace if self.sheet else None)

    @property
    def settings(self) -> dict[str, object]:
        """All that the user has chosen of the result, other than the change.

        Defaults are left out, so that a release with more options gives the same settings.
        """
        request = replace(self.request, work_dir=None)
        files = {"match": request.match, "exclude": request.exclude}
        files["cast"] = self.sheet.files if self.sheet else ()
        return {
            **beyond_defaults(request),
            "encoding": beyond_defaults(request.encoding),
            **{name: sorted(str(file_digest(p)) for p in paths) for name, paths in files.items()},
            "models": self.models.choices,
        }

    @property
    def conditions(self) -> tuple:
        """And all else that could change a rendered frame by a level."""
        return self.settings, self.models.digest
