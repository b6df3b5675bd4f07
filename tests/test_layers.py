"""Imports run one way, down the table of folders in docs/architecture.md."""

import ast
import re
from graphlib import TopologicalSorter
from pathlib import Path

ROOT = Path(__file__).parents[1]
PACKAGE = ROOT / "agetool"
LAYERS = re.findall(
    r"(?m)^\| `agetool/(\w+)/?` ", (ROOT / "docs/architecture.md").read_text("utf-8")
)


def imports():
    """Return each module's dotted name, with the package's modules that it imports."""
    paths = {
        ".".join(p.relative_to(PACKAGE).with_suffix("").parts): p for p in PACKAGE.rglob("*.py")
    }
    found = {}
    for module, path in paths.items():
        nodes = [n for n in ast.walk(ast.parse(path.read_bytes())) if isinstance(n, ast.ImportFrom)]
        names = {n.module for n in nodes} | {f"{n.module}.{a.name}" for n in nodes for a in n.names}
        own = {name.removeprefix("agetool.") for name in names if name.startswith("agetool.")}
        found[module] = own & paths.keys()
    return found


def test_the_table_lists_every_folder():
    assert sorted(LAYERS) == sorted(path.parent.name for path in PACKAGE.glob("*/__init__.py"))


def test_no_folder_imports_one_above_it():
    def depth(module):  # the root's few modules lie below every folder
        return LAYERS.index(module.split(".")[0]) if "." in module else len(LAYERS)

    edges = [(own, other) for own, others in imports().items() for other in others]
    inner = [edge for edge in edges if edge[0] not in ("__init__", "__main__")]
    assert len(inner) > 500
    assert not [(own, other) for own, other in inner if depth(other) < depth(own)]


def test_no_modules_import_each_other():
    modules = imports()
    assert len(list(TopologicalSorter(modules).static_order())) == len(modules)
