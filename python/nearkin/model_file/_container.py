"""The zip file: a JSON manifest, then uncompressed .npy arrays, each under a CRC-32."""

from __future__ import annotations

import contextlib
import json
import math
import os
import struct
import sys
import tokenize
import zipfile
import zlib
from collections.abc import Callable, Iterator
from typing import IO, Any

import numpy as np

from .._arrays import Array
from .._core import __version__, crc32

# Raise it with any change that an older release could not read or would misread.
VERSION = 1
MANIFEST = "nearkin.json"
MAX_MANIFEST_BYTES = 256 << 20
MAX_ARRAY_BYTES = 1 << 40

_PIECE = 1 << 20  # Bytes copied at once: small enough to be in the cache for the checksum.
_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error, EOFError, OSError, RuntimeError),
    *(SyntaxError, tokenize.TokenError),  # From the header of an array.
    *(ValueError, TypeError, LookupError, AttributeError, ArithmeticError),  # From the state.
)


class _Refusal(ValueError):
    """A file that may be sound, but that this release does not open."""


def _check_sizes(name: str, manifest: int, arrays: int) -> None:
    limits = [("manifest", manifest, MAX_MANIFEST_BYTES), ("arrays", arrays, MAX_ARRAY_BYTES)]
    for what, size, limit in limits:
        if size > limit:
            raise _Refusal(f"{name} is too large: {size:,} bytes of {what}, of at most {limit:,}.")


def write(file: IO[bytes], tree: Any, arrays: list[Array]) -> None:
    manifest = {"version": VERSION, "written_by": __version__, "model": tree}
    text = json.dumps(manifest, allow_nan=False, separators=(",", ":")).encode()
    _check_sizes("The model", len(text), sum(array.nbytes for array in arrays))
    with zipfile.ZipFile(file, "w") as archive:
        # A ZipInfo carries no clock time, so one model always gives the same bytes.
        archive.writestr(zipfile.ZipInfo(MANIFEST), text, zipfile.ZIP_DEFLATED)
        for at, array in enumerate(arrays):
            array = np.require(array, array.dtype.newbyteorder("<"), "C")
            header = np.lib.format.header_data_from_array_1_0(array)
            with archive.open(zipfile.ZipInfo(f"{at}.npy"), "w", force_zip64=True) as member:
                np.lib.format.write_array_header_1_0(member, header)
                data = array.reshape(-1).view(np.uint8).data
                for start in range(0, len(data), _PIECE):
                    member.write(data[start : start + _PIECE])


@contextlib.contextmanager
def read(file: IO[bytes], name: str) -> Iterator[tuple[Any, Callable[[int], Array]]]:
    """The model's tree and a reader of its arrays. Whatever fails inside becomes a ValueError."""
    start = file.read(30 + len(MANIFEST))
    if not start.startswith(b"PK") and not start.endswith(MANIFEST.encode()):
        raise ValueError(f"{name} is {'not a nearkin model' if start else 'empty'}.")
    try:
        with zipfile.ZipFile(file) as archive:
            members = {member.filename: member for member in archive.infolist()}
            if MANIFEST not in members and not start.endswith(MANIFEST.encode()):
                raise _Refusal(f"{name} is not a nearkin model: it has no {MANIFEST}.")
            entry = members.pop(MANIFEST)
            stored = sum(member.file_size for member in members.values())
            _check_sizes(name, entry.file_size, 0)
            if entry.compress_type not in (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED):
                raise ValueError("its manifest has an unknown compression")
            with archive.open(entry) as member:
                manifest = json.loads(member.read(entry.file_size + 1))
            if manifest["version"] > VERSION:
                raise _Refusal(
                    f"{name} has format version {manifest['version']}, and needs a newer nearkin: "
                    f"this one, {__version__}, reads up to version {VERSION}."
                )
            _check_sizes(name, 0, stored)
            # So no file can make us set aside more memory than its own size calls for.
            plain = all(member.compress_type == zipfile.ZIP_STORED for member in members.values())
            if not plain or stored > os.fstat(file.fileno()).st_size:
                raise ValueError("its arrays are compressed, or claim more bytes than it has")
            yield manifest["model"], lambda at: _read_array(file, members.pop(f"{at}.npy"))
    except _Refusal as refusal:
        raise ValueError(*refusal.args) from None
    except _DAMAGE as error:
        reason = f"it lacks {error}" if isinstance(error, KeyError) else str(error).rstrip(".")
        raise ValueError(f"{name} is damaged: {reason[:300]}.") from error


def _read_array(file: IO[bytes], entry: zipfile.ZipInfo) -> Array:
    """A read-only array. zipfile's reader would copy it twice more, and check it slowly."""
    file.seek(entry.header_offset + 26)  # The lengths of what lies before the member's data.
    start = file.seek(sum(struct.unpack("<HH", file.read(4))), os.SEEK_CUR)
    np.lib.format.read_magic(file)
    shape, fortran, dtype = np.lib.format.read_array_header_1_0(file)
    size, header_size = math.prod(shape) * dtype.itemsize, file.tell() - start
    plain = dtype.kind in "biufUSMm" and dtype.itemsize and dtype.str[0] != ">" and not fortran
    if not plain or size < 0 or size != entry.file_size - header_size:
        raise ValueError(f"{entry.filename} is not the array that its header describes")
    file.seek(start)
    header, data = file.read(header_size), file.read(size)
    if crc32(data, crc32(header, 0)) != entry.CRC:
        raise ValueError(f"Bad CRC-32 for file {entry.filename!r}")
    array = np.ndarray(shape, dtype, data)
    if dtype.kind == "U" and size and np.frombuffer(data, "<u4").max() > sys.maxunicode:
        raise ValueError(f"{entry.filename} holds text that is not Unicode")
    return array.astype(dtype.newbyteorder("="), copy=False)
