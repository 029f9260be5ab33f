"""Write a file whole or not at all."""

from __future__ import annotations

import contextlib
import errno
import os
import stat
from collections.abc import Iterator
from typing import IO

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, *inputs: PathLike | None) -> None:
    """Refuse a path that cannot be written, that is an input, or that is a file inside one."""
    target = os.path.realpath(path)
    if os.path.isdir(target):
        raise IsADirectoryError(errno.EISDIR, "This is a folder; name a file", os.fspath(path))
    if not os.path.exists(path):
        if not os.path.isdir(os.path.dirname(target)):
            raise FileNotFoundError(errno.ENOENT, "Its folder does not exist", os.fspath(path))
        return
    if not os.access(path, os.W_OK):  # Replacing it would succeed, against its owner's wish.
        raise PermissionError(errno.EACCES, "The file is read-only", os.fspath(path))
    for source in filter(None, inputs):
        inside = target.startswith(os.path.join(os.path.realpath(source), ""))
        if inside or (os.path.exists(source) and os.path.samefile(source, path)):
            raise ValueError(f"Writing {path} would overwrite the input {source}. Choose another.")


@contextlib.contextmanager
def atomic_write(path: PathLike) -> Iterator[IO[bytes]]:
    """A new file that takes the place of ``path`` once it is complete and on the disk."""
    check_output(path)
    if os.path.exists(path) and not os.path.isfile(path):  # A pipe or device must stay what it is.
        with open(path, "wb") as file:
            yield file
        return
    target = os.path.realpath(path)
    draft = os.path.join(os.path.dirname(target), f".nearkin-{os.urandom(6).hex()}.tmp")
    try:
        with open(draft, "xb") as file:
            with contextlib.suppress(FileNotFoundError):  # A private file stays private.
                os.chmod(draft, stat.S_IMODE(os.stat(target).st_mode))
            yield file
            file.flush()
            os.fsync(file.fileno())
        os.replace(draft, target)
    except OSError as error:
        if error.errno and error.filename in (None, draft):
            error.filename, error.filename2 = os.fspath(path), None
        raise
    finally:
        with contextlib.suppress(OSError):
            os.unlink(draft)
