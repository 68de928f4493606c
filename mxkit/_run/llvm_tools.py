"""Finding programs that distributions install under a version's number, as LLVM's are."""

import os
import re
from contextlib import suppress


def programs_named(name: str) -> list[str]:
    """Each on PATH with a suffix such as `-22`, the newest first, and then each without one."""
    found: list[tuple[int, str]] = []
    for folder in os.get_exec_path():
        with suppress(OSError):
            for file in os.listdir(folder):
                path = os.path.join(folder, file)
                named = re.fullmatch(rf"{re.escape(name)}(?:-([0-9]{{1,3}}))?", file)
                if named and os.access(path, os.X_OK):
                    found.append((int(named[1] or 0), path))
    return [path for _, path in sorted(found, key=lambda each: -each[0])]
