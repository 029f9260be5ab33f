"""Read text bitmaps and image files: one file, a folder or a zip. Each file is a row."""

from __future__ import annotations

import contextlib
import io
import os
import re
import struct
import warnings
import zipfile
import zlib
from collections.abc import Callable, Iterator
from itertools import takewhile
from pathlib import Path
from typing import IO

import numpy as np

from .._arrays import Array, listed
from ..encoding.table import Table, array_columns
from ._options import Options, optional

MAX_PIXELS = 256 * 256
MAX_FILE_BYTES = 16 << 20
IMAGE_FORMATS = {
    **{f".{name}": name.upper() for name in ("bmp", "gif", "jpeg", "png", "tiff", "webp")},
    **{".jpg": "JPEG", ".tif": "TIFF", ".pbm": "PPM", ".pgm": "PPM", ".ppm": "PPM"},
}

_BLOCK_PIXELS = 4_000_000  # More takes more memory, fewer takes more steps.
_PARTS = {"train": "train|val", "test": "test"}
_ZIP_DAMAGE = (
    *(zipfile.BadZipFile, zlib.error, struct.error),
    *(EOFError, OSError, RuntimeError, UnicodeError, OverflowError),
)
_ZIP_METHODS = (zipfile.ZIP_STORED, zipfile.ZIP_DEFLATED)  # zipfile unpacks others without a bound.

Opener = Callable[[str], IO[bytes]]


def parse_bitmap(data: bytes, where: str) -> Array:
    """Rows of 0 and 1 as a 2-D array. Spaces and blank lines do not count."""
    text = data.decode("utf-16" if data[:2] == b"\xff\xfe" else "utf-8-sig", errors="replace")
    lines = text.replace(" ", "").replace("\t", "").splitlines()
    rows = list(filter(None, lines))
    if not rows:
        raise ValueError(f"{where} is empty.")
    pixels = np.frombuffer("".join(rows).encode(), np.uint8) - np.uint8(ord("0"))
    if pixels.max() > 1 or len(set(map(len, rows))) > 1:
        for number, line in enumerate(lines, 1):
            if stray := line.strip("01")[:1]:
                raise ValueError(f"{where}, line {number}: a bitmap holds 0 and 1, not {stray!r}.")
            if len(line) not in (0, len(rows[0])):
                raise ValueError(
                    f"{where}, line {number}: this row has {len(line)} pixels, "
                    f"but the first has {len(rows[0])}."
                )
    _check_size(len(rows[0]), len(rows), where)
    return pixels.reshape(len(rows), -1)


def is_bitmap(start: bytes) -> bool:
    """Whether a file starts as a text bitmap does."""
    return bool(re.match(rb"(\xef\xbb\xbf)?\s*[01]{3,}[ \t]*[\r\n]\s*[01]{3}", start))


def _check_size(width: int, height: int, where: str) -> None:
    if width * height > MAX_PIXELS:
        raise ValueError(
            f"{where} has {width} x {height} pixels, and the limit is {MAX_PIXELS:,}. Shrink it."
        )


def _decode_image(data: bytes, where: str) -> Array:
    """8-bit pixels, upright and over white: (height, width), and 3 deep if there is colour."""
    Image, ImageOps = optional("PIL.Image"), optional("PIL.ImageOps")
    try:
        with warnings.catch_warnings():
            warnings.simplefilter("ignore", Image.DecompressionBombWarning)  # Our limit is lower.
            image = Image.open(io.BytesIO(data), formats=sorted(set(IMAGE_FORMATS.values())))
        if image.width * image.height <= MAX_PIXELS:
            image = ImageOps.exif_transpose(image)
    except Exception as error:  # Pillow's decoders raise many kinds.
        reason = "unknown format" if isinstance(error, Image.UnidentifiedImageError) else error
        raise ValueError(f"{where} is not a readable image: {reason}.") from None
    _check_size(image.width, image.height, where)
    if image.mode.startswith("I"):  # Pillow would clip 16 bits, not scale them.
        return (np.asarray(image).clip(0, 65535) >> 8).astype(np.uint8)
    if image.mode == "F":
        raise ValueError(f"{where} has floating-point pixels. Save such images as a .npz file.")
    if image.has_transparency_data:
        image = Image.alpha_composite(Image.new("RGBA", image.size, "white"), image.convert("RGBA"))
    pixels = np.asarray(image if image.mode == "L" else image.convert("RGB"))
    return pixels[..., 0] if pixels.ndim == 3 and (pixels == pixels[..., :1]).all() else pixels


@contextlib.contextmanager
def _files(path: Path) -> Iterator[tuple[list[str], Opener]]:
    """The names of the files, with / between folders, and a way to open them."""
    if path.is_dir():

        def fail(error: OSError) -> None:
            raise error

        names, seen = [], set()
        for folder, inner, files in os.walk(path, onerror=fail, followlinks=True):
            seen.add(os.path.realpath(folder))
            inner[:] = [f for f in inner if os.path.realpath(Path(folder, f)) not in seen]
            prefix = "".join(f"{part}/" for part in Path(folder).relative_to(path).parts)
            names += [prefix + file for file in files]
        yield names, lambda name: open(os.path.join(path, name), "rb")  # noqa: SIM115
    elif path.suffix.lower() in (*IMAGE_FORMATS, ".txt"):
        yield [path.name], lambda name: path.open("rb")
    else:
        try:
            with zipfile.ZipFile(path) as archive:
                members = {i.filename.replace("\\", "/"): i for i in archive.infolist()}
                if any(member.compress_type not in _ZIP_METHODS for member in members.values()):
                    raise zipfile.BadZipFile("its compression is not Deflate; unpack it first")
                yield [n for n in members if n[-1:] != "/"], lambda n: archive.open(members[n])
        except _ZIP_DAMAGE as error:
            raise ValueError(f"{path} is not a readable zip file: {error}.") from None


def _is_picture(name: str, opener: Opener) -> bool:
    stem, suffix = os.path.splitext(name.rpartition("/")[2].lower())
    if suffix != ".txt":
        return suffix in IMAGE_FORMATS
    if re.search(r"\d$", stem):  # Named as one of a series, so damage is an error, not a skip.
        return True
    with opener(name) as file:
        return is_bitmap(file.read(4096))


def _arrange(names: list[str]) -> tuple[list[str], list[bool] | None, str]:
    """Each file's label, whether it is in the test part, and where the labels come from."""
    folders = [name.split("/")[:-1] for name in names]
    levels = map(set, zip(*folders, strict=False))
    shared = len(list(takewhile(lambda level: len(level) == 1, levels)))
    folders = [path[shared:] for path in folders]

    def part_of(path: list[str]) -> str | None:
        top = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", path[0]).lower() if path else ""
        found = (p for p, word in _PARTS.items() if re.search(rf"(?<![a-z])({word})", top))
        return next(found, None)

    by_top = {top: part_of(list(top)) for top in {tuple(path[:1]) for path in folders}}
    split = set(by_top.values()) == set(_PARTS)
    labels, how = [], set()
    for name, path in zip(names, folders, strict=True):
        prefix, underscore, _ = name.rpartition("/")[2].partition("_")
        inner = path[split:]
        labels.append(inner[-1] if inner else prefix if underscore else "")
        how.add("subfolder" if inner else "file name up to '_'")
    tests = [by_top[tuple(path[:1])] == "test" for path in folders] if split else None
    return labels, tests, " or ".join(sorted(how))


def read_images(path: Path, options: Options) -> Iterator[Table]:
    with _files(path) as (found, opener):
        hidden = re.compile(r"(^|/)(\.|__MACOSX/|Thumbs\.db$|desktop\.ini$)")
        found = sorted(name for name in found if not hidden.search(name))
        names = [name for name in found if _is_picture(name, opener)]
        if not names:
            only = f", only {listed(found, 4)}. Give a table as a file of its own" if found else ""
            raise ValueError(f"{path} holds no images and no text bitmaps{only}.")
        labels, tests, how = _arrange(names)

        def read(name: str) -> tuple[str, Array]:
            where = str(path) if name == path.name else f"{path}: {name}"
            with opener(name) as file:
                data = file.read(1 << 16)
                data += file.read(MAX_FILE_BYTES) if len(data) == 1 << 16 else b""
            if len(data) > MAX_FILE_BYTES:
                raise ValueError(f"{where} is over the limit of {MAX_FILE_BYTES >> 20} MB.")
            text = name.lower().endswith(".txt")
            pixels = parse_bitmap(data, where) if text else _decode_image(data, where)
            return f"{pixels.shape[1]}x{pixels.shape[0]} {'bitmap' if text else 'image'}", pixels

        form, first = read(names[0])
        # Whether there is colour is known from the model, or else only once all files are read.
        known = len(options.like) > 2
        step = max(_BLOCK_PIXELS // first.size, 256) if known else len(names)
        notes = [f"Files of one {form} each, labelled by {how}"]
        if skipped := sorted(set(found) - set(names)):
            notes.append(f"Other files skipped: {len(skipped)} ({listed(skipped, 4)})")
        for start in range(0, len(names), step):
            block, images = slice(start, start + step), []
            for at, name in enumerate(names[block], start):
                its_form, pixels = read(name)
                if its_form != form:
                    raise ValueError(
                        f"{path}: all files must be alike, but {name} is a {its_form} "
                        f"and {names[0]} is a {form}."
                    )
                images.append(pixels)
                options.progress((at + 1) / len(names))
            colour = " red " in options.like[1] if known else any(i.ndim == 3 for i in images)
            stack = np.stack([_in_colour(i) if colour else _in_grey(i) for i in images])
            files = np.array(names[block], object)
            yield Table(
                ["file", *_pixel_names(stack.shape[1:], form), "label"],
                [
                    files,
                    *array_columns(stack.reshape(len(stack), -1)),
                    np.array(labels[block], object),
                ],
                files,
                source=str(path),
                unit="file",
                is_test=None if tests is None else np.array(tests[block]),
                notes=tuple(notes),
            )


def _in_colour(pixels: Array) -> Array:
    return pixels if pixels.ndim == 3 else np.stack([pixels] * 3, axis=-1)


def _in_grey(pixels: Array) -> Array:
    if pixels.ndim == 2:
        return pixels
    return np.asarray(optional("PIL.Image").fromarray(pixels).convert("L"))


def _pixel_names(shape: tuple[int, ...], form: str) -> list[str]:
    """Names that hold the size, so that images of another size never match a model's columns."""
    bands = ("red ", "green ", "blue ") if len(shape) == 3 else ("",)
    return [f"{form} {b}{y},{x}" for y in range(shape[0]) for x in range(shape[1]) for b in bands]
