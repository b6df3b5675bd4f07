"""The words by which a file's metadata says that it was altered."""

NOTICE = "Faces altered by agetool"


def with_notice(existing: str) -> str:
    if NOTICE in existing:
        return existing
    return f"{existing}; {NOTICE}" if existing else NOTICE
