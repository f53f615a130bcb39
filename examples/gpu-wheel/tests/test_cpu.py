import numpy as np
import pytest

import luma


def test_a_picture_comes_back_from_jpeg():
    picture = np.full((16, 24), 51, np.uint8)
    decoded = luma.decode(luma.encode(picture))
    assert decoded.shape == (16, 24)
    assert luma.brightness(decoded) == pytest.approx(0.2, abs=0.005)


def test_every_pixel_counts():
    assert luma.brightness(np.uint8([[0, 0, 255]])) == pytest.approx(1 / 3)


def test_other_bytes_are_refused():
    with pytest.raises(ValueError):
        luma.decode(b"no picture")
