"""Makes a conda index ten times as large: twice the builds of each package, and five times the names."""

import hashlib
import json
import sys
from typing import Any

Records = dict[str, dict[str, Any]]


def enlarge(records: Records) -> Records:
    larger: Records = {}
    for copy in range(5):
        for file, record in records.items():
            ending = ".conda" if file.endswith(".conda") else ".tar.bz2"
            name = record["name"] + (f"-copy{copy}" if copy else "")
            for build in (record["build"], record["build"] + "_again"):
                new = f"{name}-{record['version']}-{build}{ending}"
                larger[new] = record | {"name": name, "build": build, "sha256": hashlib.sha256(new.encode()).hexdigest()}
    return larger


index = json.load(sys.stdin)
sys.stdout.write(json.dumps(index | {table: enlarge(index[table]) for table in ("packages", "packages.conda")}))
