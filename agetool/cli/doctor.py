"""`agetool doctor`."""

import json
from dataclasses import asdict

from typer import Exit

from agetool.cli import options


def run(as_json: options.Json = False) -> None:
    """Check the install, show what runs on the CPU or GPU, and say how to fix any problem."""
    from agetool.install.doctor import doctor

    diagnosis = doctor()
    width = max(map(len, diagnosis.facts))
    lines = [f"{name:<{width}}  {fact}" for name, fact in diagnosis.facts.items()]
    lines += [f"\nProblem: {problem}" for problem in diagnosis.problems] or [
        "\nNo problem was found."
    ]
    print(json.dumps(asdict(diagnosis), indent=2) if as_json else "\n".join(lines))
    if diagnosis.problems:
        raise Exit(1)
