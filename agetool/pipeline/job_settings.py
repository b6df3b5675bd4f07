"""Everything that decides a job's result, and the cache keys made from it."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from agetool.cast.sheet import CastSheet
from agetool.files import file_digest
from agetool.pipeline.models import Models
from agetool.pipeline.references import Reference
from agetool.pipeline.request import Request, non_default_fields


@dataclass(frozen=True)
class JobSettings:
    """A `Request`, with the models, cast sheet and reference files that it names loaded."""

    request: Request
    models: Models
    sheet: CastSheet | None
    references: Sequence[Reference]  # from --match
    excluded: Sequence[Reference]  # from --except

    @property
    def colorspace(self) -> str | None:
        return self.request.colorspace or (self.sheet.colorspace if self.sheet else None)

    def with_colorspace(self, colorspace: str | None) -> JobSettings:
        """Return them with a sheet's colour space, unless the user has named one."""
        return replace(
            self, request=replace(self.request, colorspace=self.colorspace or colorspace)
        )

    @property
    def choices(self) -> dict[str, object]:
        """The user's choices that affect the result, except the `Change`. Files count by digest.

        Defaults are left out, so that a release with more options gives the same value.
        """
        request = replace(self.request, work_dir=None)
        files = {"match": request.match, "exclude": request.exclude}
        files["cast"] = self.sheet.files if self.sheet else ()
        retouched = [(at.text, file_digest(path)) for at, path in request.retouch]
        return {
            **non_default_fields(request),
            "encoding": non_default_fields(request.encoding),
            **{name: sorted(str(file_digest(p)) for p in paths) for name, paths in files.items()},
            **({"retouch": retouched} if retouched else {}),
            "models": self.models.choices,
        }

    @property
    def cache_key(self) -> tuple:
        """The choices, with anything about the models that could change a pixel."""
        return self.choices, self.models.digest
