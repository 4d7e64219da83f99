"""Certificates and keys, for an `ssl` module that loads them only from files."""

from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from tempfile import NamedTemporaryFile
from typing import Self

from extender.model.parsing.documents import read_file

_MAX_PEM_MIB = 16  # far above a bundle of every public CA


@dataclass(frozen=True)
class Pem:
    data: bytes = field(repr=False)
    path: Path | None = None  # spares a temporary file, for which a pod may have no writable folder

    @classmethod
    def read(cls, path: Path) -> Self:
        return cls(read_file(path, _MAX_PEM_MIB), path)


def file_of(pem: Pem | None, stack: ExitStack) -> str | None:
    """A temporary file is private to this user, and is removed when `stack` closes."""
    if pem is None:
        return None
    if pem.path:
        return str(pem.path)
    file = stack.enter_context(NamedTemporaryFile())  # noqa: SIM115
    file.write(pem.data)
    file.flush()
    return file.name
