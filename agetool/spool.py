"""Arrays set aside in a temporary file, so that memory does not grow with a film's length."""

import io
from typing import IO

import numpy as np


class Spool:
    def __init__(self, file: IO[bytes]) -> None:
        self._file = file

    def put(self, *arrays: np.ndarray) -> int:
        """Return a ticket for `get`."""
        ticket = self._file.seek(0, io.SEEK_END)
        for array in arrays:
            np.save(self._file, array)
        return ticket

    def get(self, ticket: int, count: int) -> list[np.ndarray]:
        self._file.seek(ticket)
        return [np.load(self._file) for _ in range(count)]
