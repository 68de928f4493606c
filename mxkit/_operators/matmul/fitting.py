"""Fitting a planned case to the shape, the groups or the files that the user gave."""

from mxkit._operators.common.plans import Options
from mxkit._operators.common.request import SHAPE
from mxkit._operators.matmul.inputs import SOURCES
from mxkit._operators.matmul.recipe import A_SCALING, SCALING, A
from mxkit._options.groups import GROUP_ENDS, PerExpert
from mxkit._options.option import Given


def _for_own_files(options: Options, given: Given) -> Options:
    """They have no planned groups. Nor has A planned tiles, if their scaling is given."""
    planned = [GROUP_ENDS.name]
    if SCALING.name in given and A.tile.name in options and A_SCALING.name not in given:
        planned += [A_SCALING.name, A.tile.name, A.scale_dtype.name]
    return {name: value for name, value in options.items() if name in given or name not in planned}


def fitted(options: Options, given: Given) -> Options:
    """Of the groups and the number of rows, whichever the user gave stays."""
    if any(source.name in given for source in SOURCES):
        options = _for_own_files(options, given)
    ends, shape = GROUP_ENDS.said(options), SHAPE.said(options)
    if ends is None or shape is None or shape[0] == (rows := ends.values[-1]):
        return options
    if GROUP_ENDS.name not in given:
        scaled = PerExpert(tuple(end * shape[0] // rows for end in ends.values))
        return options | {GROUP_ENDS.name: str(scaled)}
    return options if SHAPE.name in given else options | {SHAPE.name: (rows, *shape[1:])}
