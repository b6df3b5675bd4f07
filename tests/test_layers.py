"""Imports run one way, as docs/architecture.md lists the folders."""

import ast
from pathlib import Path

import agetool

PACKAGE = Path(agetool.__file__).parent
MAY_IMPORT = {
    "cli": {"training", "jobs", "networks"},
    "training": {"jobs", "ageing", "media", "faces", "networks"},
    "jobs": {"cast", "ageing", "media", "faces", "networks"},
    "cast": {"ageing", "faces", "networks"},
    "ageing": {"faces", "networks"},
    "faces": {"networks"},
    "media": set(),
    "networks": set(),
}


def test_no_folder_imports_one_above_it():
    wrong = set()
    for path in PACKAGE.rglob("*.py"):
        folder = path.relative_to(PACKAGE).parts[0]
        allowed = MAY_IMPORT.get(folder, set()) | {folder}
        for node in ast.walk(ast.parse(path.read_text("utf-8"))):
            if isinstance(node, ast.ImportFrom) and folder not in ("__init__.py", "__main__.py"):
                names = {f"{node.module}.{name.name}".split(".")[1] for name in node.names}
                wrong |= {(str(path), name) for name in names & MAY_IMPORT.keys() - allowed}
    assert not wrong
