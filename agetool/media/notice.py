"""The words by which a file's metadata says that it was altered."""

NOTICE = "Faces altered by agetool"
SIGNATURE = "Its Content Credentials (C2PA) were left out, since the edit voids their signature."


def with_notice(existing: str) -> str:
    if NOTICE in existing:
        return existing
    return f"{existing}; {NOTICE}" if existing else NOTICE
