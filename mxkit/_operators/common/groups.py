"""What the operators with groups of rows share."""

from mxkit._operators.common.plans import Options
from mxkit._operators.common.request import SHAPE
from mxkit._options.groups import GROUP_ENDS, PerExpert
from mxkit._options.option import Given


def with_rows_agreed(options: Options, given: Given) -> Options:
    """A planned case's groups and number of rows, of which whichever the user gave stays."""
    ends, shape = GROUP_ENDS.said(options), SHAPE.said(options)
    if ends is None or shape is None or shape[0] == (rows := ends.values[-1]):
        return options
    if GROUP_ENDS.name not in given:
        scaled = PerExpert(tuple(end * shape[0] // rows for end in ends.values))
        return options | {GROUP_ENDS.name: str(scaled)}
    return options if SHAPE.name in given else options | {SHAPE.name: (rows, *shape[1:])}
