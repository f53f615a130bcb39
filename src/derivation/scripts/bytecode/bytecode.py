"""bytecode.py FOLDER...: compiles the modules that have no bytecode yet, to the same bytes every time."""

import marshal
import os
import py_compile
import sys
from importlib.util import cache_from_source
from pathlib import Path
from types import CodeType

plain_dumps = marshal.dumps


def dumps(code: CodeType) -> bytes:
    """Python 3.10 and earlier mark each part that something else refers to, which is a matter of chance. So this refers to all."""
    parts: list = [code]
    for part in parts:
        if isinstance(part, CodeType):
            parts += [getattr(part, name) for name in dir(part) if name.startswith("co_")]
        elif isinstance(part, (tuple, frozenset)):
            parts += part
    return plain_dumps(code)


if sys.version_info < (3, 11):
    marshal.dumps = dumps

for folder in sys.argv[1:]:
    for path in sorted(map(str, Path(folder).rglob("*.py"))):
        if os.path.isfile(path) and not os.path.exists(cache_from_source(path)):
            # Some packages hold files that are not meant to compile.
            py_compile.compile(path, quiet=2)
