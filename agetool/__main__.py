"""`python -m agetool`."""

from agetool.cli import main

main()
