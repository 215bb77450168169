"""The tokens that stand for an image in a prompt.

Each is an `int`, so a prompt with images is a list like any other, to slice and to extend. But it equals only
the token in the same place of the same image. So whatever compares prefixes tells images apart.

Invariant: a pass reads an image whole, in a cache with one row, and no second image with it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray


@dataclass(frozen=True)
class Image:
    length: int
    """In tokens."""
    inputs: Callable[[], dict[str, Any]]
    """Gives the model's arguments for it, such as `pixel_values`."""
    token_types: dict[str, NDArray[np.int64]]
    """The arguments that have a number for each token. Text has 0 there."""
    positions: NDArray[np.int64] | None
    """`[3, length]`, from 0, if the model places the tokens in time, height and width."""

    @property
    def shift(self) -> int:
        """What it adds to the position of every later token, beyond its length."""
        return 0 if self.positions is None else int(self.positions.max()) + 1 - self.length

    def types_among(self, at: int, count: int) -> dict[str, NDArray[np.int64]]:
        """`token_types` for one row of `count` tokens, in which it starts at `at`."""
        return {
            name: np.pad(it, (at, count - at - self.length))[None] for name, it in self.token_types.items()
        }


class ImageToken(int):
    digest: bytes
    index: int
    image: Image | None

    def __new__(cls, token: int, digest: bytes, index: int, image: Image | None) -> Self:
        self = super().__new__(cls, token)
        self.digest, self.index, self.image = digest, index, image
        return self

    def __eq__(self, other: object) -> bool:
        return isinstance(other, ImageToken) and (self.digest, self.index) == (other.digest, other.index)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __hash__(self) -> int:
        return hash((self.digest, self.index))


def images_in(tokens: Sequence[int]) -> list[tuple[int, Image]]:
    """The images that start in these tokens, each with its place."""
    if ImageToken not in map(type, tokens):
        return []
    return [
        (at, token.image)
        for at, token in enumerate(tokens)
        if isinstance(token, ImageToken) and token.image and not token.index
    ]


def before_image(tokens: Sequence[int], at: int) -> int:
    """`at`, or the start of the image that a cut there would split."""
    token = tokens[at]
    return at - token.index if isinstance(token, ImageToken) else at


def without_pixels(tokens: Sequence[int]) -> list[int]:
    """Equal tokens that keep no image alive."""
    return [ImageToken(it, it.digest, it.index, None) if isinstance(it, ImageToken) else it for it in tokens]
