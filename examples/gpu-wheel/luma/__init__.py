"""The brightness of a JPEG picture."""

import numpy as np
from numpy.typing import NDArray

from . import _core


def encode(picture: NDArray[np.uint8]) -> bytes:
    height, width = picture.shape
    return _core.encode(picture.tobytes(), width, height)


def decode(jpeg: bytes) -> NDArray[np.uint8]:
    pixels, width, height = _core.decode(jpeg)
    return np.frombuffer(pixels, np.uint8).reshape(height, width)


def brightness(picture: NDArray[np.uint8], gpu: bool = False) -> float:
    """From 0 for black to 1 for white. With `gpu`, it raises RuntimeError where there is none."""
    return _core.sum(picture.tobytes(), gpu) / (255 * picture.size)
