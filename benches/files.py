"""Writes that many files of 4 kB under third_party/, 25 to a folder."""

import sys
from pathlib import Path

for number in range(int(sys.argv[1])):
    path = Path("third_party", f"library{number // 1000}", f"module{number // 25}", f"file{number}.h")
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(f"// {number:12}\n" * 256)
