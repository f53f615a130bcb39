"""Runs pip as uv would resolve: for the image's environment markers, which are the first argument, with each name from
the first index that has it, and with status 1 only if no versions fit."""

import json
import sys

from pip._vendor.packaging import markers


def image() -> "dict[str, str]":
    return json.loads(sys.argv[1])


markers.default_environment = image

from pip._internal.cli.main import main  # noqa: E402
from pip._internal.exceptions import PipError  # noqa: E402
from pip._internal.index.collector import LinkCollector  # noqa: E402
from pip._internal.resolution.resolvelib.factory import Factory  # noqa: E402

every_index = LinkCollector.collect_sources
explain = Factory.get_installation_error
failure = 2


def first_index(self, *args, **kwargs):
    sources = every_index(self, *args, **kwargs)
    for source in sources.index_urls:
        response = self.session.get(source.link.url)
        if response.ok:
            return sources._replace(index_urls=[source])
        is_pytorch = source.link.netloc.endswith(".pytorch.org")
        if response.status_code != 404 and not (response.status_code == 403 and is_pytorch):
            raise PipError(f"{source.link}: {response.status_code} {response.reason}")
    return sources._replace(index_urls=[])


def note_conflict(*args, **kwargs):
    global failure
    failure = 1
    return explain(*args, **kwargs)


LinkCollector.collect_sources = first_index
Factory.get_installation_error = note_conflict
sys.exit(main(sys.argv[2:]) and failure)
