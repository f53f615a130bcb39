"""Suites run among the sources, where Python would find a package that has not been built. This prefers the wheel's."""

import os
import sys
from importlib.machinery import ModuleSpec, PathFinder
from typing import Optional, Set

# Many wheels have these by accident.
SUITES = {"test", "tests"}


class Finder:
    def __init__(self, names: Set[str]) -> None:
        self.names = names

    def find_spec(self, name: str, path: object = None, target: object = None) -> Optional[ModuleSpec]:
        spec = PathFinder.find_spec(name, [os.path.dirname(__file__)]) if name in self.names else None
        # The parts of a namespace package are found by the usual search.
        return spec if spec and spec.loader else None


def prefer(names: str) -> None:
    sys.meta_path.insert(0, Finder(set(names.split()) - SUITES))
