import numpy as np

import luma


def test_the_gpu_agrees_with_the_processor():
    picture = np.random.default_rng(1).integers(0, 256, (1080, 1921), np.uint8)
    assert luma.brightness(picture, gpu=True) == luma.brightness(picture)
