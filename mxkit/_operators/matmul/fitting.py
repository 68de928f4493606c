"""Keeping a planned case's groups and its number of rows in step."""

from mxkit._operators.common.plans import Options
from mxkit._operators.common.request import SHAPE
from mxkit._operators.matmul.inputs import SOURCES
from mxkit._options.groups import GROUP_ENDS, PerExpert
from mxkit._options.option import Given


def fit_groups(options: Options, given: Given) -> Options:
    """Whichever of the two the user gave stays. Someone's own files have no planned groups."""
    ends, shape = GROUP_ENDS.said(options), SHAPE.said(options)
    is_given = GROUP_ENDS.name in given
    if not is_given and any(source.name in given for source in SOURCES):
        return {name: value for name, value in options.items() if name != GROUP_ENDS.name}
    if ends is None or shape is None or shape[0] == (rows := ends.values[-1]):
        return options
    if not is_given:
        scaled = PerExpert(tuple(end * shape[0] // rows for end in ends.values))
        return options | {GROUP_ENDS.name: str(scaled)}
    return options if SHAPE.name in given else options | {SHAPE.name: (rows, *shape[1:])}
