"""`agetool doctor`."""

import json
from dataclasses import asdict

from typer import Exit

from agetool.cli import options


def run(as_json: options.Json = False) -> None:
    """Show what will run where, and how to mend an install that does not work."""
    from agetool.install.doctor import doctor

    checkup = doctor()
    width = max(map(len, checkup.facts))
    lines = [f"{name:<{width}}  {fact}" for name, fact in checkup.facts.items()]
    lines += [f"\nProblem: {problem}" for problem in checkup.problems] or [
        "\nNo problem was found."
    ]
    print(json.dumps(asdict(checkup), indent=2) if as_json else "\n".join(lines))
    if checkup.problems:
        raise Exit(1)
