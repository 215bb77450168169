"""From what a caller gives as an image to its pixels. Nothing is ever fetched."""

from __future__ import annotations

import base64
import io
import os
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from ..constraints.outlines_terms import outlines_class
from ..errors import RequestError
from ..extras import import_extra

MOST_BYTES = 20 << 20
MOST_PIXELS = 50_000_000
"""These two bound the image in a `data:` URL."""

_URL_FORMATS = ("PNG", "JPEG", "WEBP", "GIF")  # for some others, Pillow runs another program


def read_data_url(url: object) -> bytes:
    """The file in a URL that a stranger may have written. Only its header is decoded."""
    if not isinstance(url, str) or url[:5].lower() != "data:":
        raise RequestError(
            f"an image must be a data: URL, as none is fetched, and not {url!r:.60}", "messages"
        )
    header, _, text = url.partition(",")
    if not header.lower().endswith(";base64"):
        raise RequestError("an image's URL must have the form data:image/png;base64,...", "messages")
    with _blamed_on("an image's data: URL"):
        data = base64.b64decode("".join(text.split()), validate=True)
        if len(data) > MOST_BYTES:
            raise RequestError(
                f"an image has {len(data):,} bytes, and the limit is {MOST_BYTES:,}", "messages"
            )
        width, height = _open(data, _URL_FORMATS).size
    if width * height > MOST_PIXELS:
        raise RequestError(
            f"an image has {width} by {height} pixels, and the limit is {MOST_PIXELS:,}", "messages"
        )
    return data


def image_source(given: Any) -> Any:
    """A PIL image as it is, and otherwise the bytes of a file: they take far less memory than its pixels."""
    if outlines_class(given) == "Image":
        return given.image
    if isinstance(given, str) and (given[:5].lower() == "data:" or "://" in given[:10]):
        return read_data_url(given)
    if isinstance(given, str | os.PathLike):
        with _blamed_on(f"the image {os.fspath(given)!r:.200}"):
            data = Path(given).expanduser().read_bytes()
            _open(data)
        return data
    if not isinstance(given, bytes | _pillow("Image").Image):
        raise RequestError(f"an image is a PIL image, a path or a data: URL, not {given!r:.60}", "messages")
    return given


def read_pixels(source: Any) -> Any:
    """An RGB image as a viewer shows it: upright, and on white where it is transparent."""
    with _blamed_on("an image"):
        image = _pillow("ImageOps").exif_transpose(_open(source) if isinstance(source, bytes) else source)
        if image.mode.startswith("I;16"):
            image = image.convert("I").point(lambda value: value / 257)
        if image.has_transparency_data:
            white = _pillow("Image").new("RGBA", image.size, "white")
            image = _pillow("Image").alpha_composite(white, image.convert("RGBA"))
        return image.convert("RGB")


def _open(data: bytes, formats: tuple[str, ...] | None = None) -> Any:
    try:
        image = _pillow("Image").open(io.BytesIO(data), formats=formats)
    except _pillow("Image").UnidentifiedImageError:
        raise ValueError(
            f"it is no {', '.join(formats)} file" if formats else "it is no image file"
        ) from None
    # The other frames of a camera's MPO file are previews.
    if getattr(image, "is_animated", False) and image.format != "MPO":
        raise ValueError("it has several frames or pages; give each that matters as an image of its own")
    return image


def _pillow(module: str) -> Any:
    return import_extra(f"PIL.{module}", "model")


@contextmanager
def _blamed_on(what: str) -> Iterator[None]:
    try:
        yield
    except RequestError:
        raise
    except Exception as error:  # Pillow's decoders have no common error
        raise RequestError(
            f"cannot read {what}: {getattr(error, 'strerror', None) or error}", "messages"
        ) from error
