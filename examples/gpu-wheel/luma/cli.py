import argparse
from pathlib import Path

import numpy as np

from . import brightness, decode, encode


def main() -> None:
    parser = argparse.ArgumentParser(description="Prints the brightness of a JPEG picture.")
    source = parser.add_mutually_exclusive_group(required=True)
    source.add_argument("file", nargs="?", type=Path)
    source.add_argument("--sample", action="store_true", help="take a picture that is half black and half white")
    args = parser.parse_args()

    jpeg = encode(np.repeat(np.uint8([0, 255]), 512).reshape(32, 32)) if args.sample else args.file.read_bytes()
    picture = decode(jpeg)
    try:
        print(f"brightness {brightness(picture, gpu=True):.3f} on a GPU")
    except RuntimeError:
        print(f"brightness {brightness(picture):.3f} on the processor")
