"""Copying a file's sidecars, such as .xmp and .srt files, beside its result."""

from collections.abc import Sequence
from dataclasses import replace

from agetool.files import atomic_write, copy_date
from agetool.media import xmp
from agetool.pipeline.summary import FileSummary


def with_sidecars(summary: FileSummary, names: Sequence[str]) -> FileSummary:
    """Copy the named sidecars, and return the summary with any notes on them.

    An edited file's sidecars lose their thumbnails, and its XMP says that it was altered.
    """
    notes = list(summary.notes)
    for name in names if summary.output else ():
        assert summary.output
        source, copy = summary.input.with_name(name), summary.output.with_name(name)
        original = source.read_bytes()
        blanked = xmp.without_pictures(original)
        altered = xmp.marked(original) if source.suffix.lower() == ".xmp" else blanked
        existing = copy.read_bytes() if copy.exists() else None
        if existing not in (None, original, altered):
            notes.append(f"{copy} differs from the source's sidecar, and was left as it is.")
            continue
        if summary.frames_edited and blanked != original:
            notes.append(f"The thumbnail in {name} was left out, since it shows the old face.")
        # Files of one name share a sidecar, so one that is not edited does not put the old back.
        if (wanted := altered if summary.frames_edited else existing or original) != existing:
            with atomic_write(copy) as draft:
                draft.write_bytes(wanted)
                copy_date(source, draft)
    return replace(summary, notes=notes)
