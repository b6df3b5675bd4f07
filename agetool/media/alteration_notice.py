"""The notice that marks a file's metadata as altered, and the note on lost credentials."""

NOTICE = "Faces altered by agetool"
CREDENTIALS_NOTE = (
    "Its Content Credentials (C2PA) were left out, since the edit voids their signature."
)


def with_notice(existing: str) -> str:
    """Append the notice to a tag's text, unless it is there already."""
    if NOTICE in existing:
        return existing
    return f"{existing}; {NOTICE}" if existing else NOTICE
