"""Committed instruction counts, which catch a kernel getting slower."""

import json
from pathlib import Path

from mxkit._errors import MxkitError
from mxkit._wording import spell

TOLERANCE = 0.03


def read_baseline(path: Path) -> dict[str, int]:
    try:
        counts = json.loads(path.read_bytes())["instructions"]
        return {name: int(count) for name, count in counts.items()}
    except (ValueError, KeyError, TypeError, AttributeError, OverflowError):
        raise MxkitError(f"{path} is not a baseline; {spell('write-baseline')} makes one") from None


def regressions(counts: dict[str, int], baseline: dict[str, int]) -> list[str]:
    """A kernel that the baseline lacks counts too, or a new one would go unwatched."""
    return [
        f"{name}: {count} instructions against {baseline.get(name, 'no entry')} in the baseline"
        for name, count in counts.items()
        if count > baseline.get(name, 0) * (1 + TOLERANCE)
    ]
