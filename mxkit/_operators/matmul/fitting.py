"""Fitting a planned case to the shape, the groups or the files that the user gave."""

from mxkit._operators.common.groups import with_rows_agreed
from mxkit._operators.common.plans import Options
from mxkit._operators.matmul.inputs import SOURCES
from mxkit._operators.matmul.recipe import A_SCALING, SCALING, A
from mxkit._options.groups import GROUP_ENDS
from mxkit._options.option import Given


def _for_own_files(options: Options, given: Given) -> Options:
    """They have no planned groups. Nor has A planned tiles, if their scaling is given."""
    planned = [GROUP_ENDS.name]
    if SCALING.name in given and A.tile.name in options and A_SCALING.name not in given:
        planned += [A_SCALING.name, A.tile.name, A.scale_dtype.name]
    return {name: value for name, value in options.items() if name in given or name not in planned}


def fitted(options: Options, given: Given) -> Options:
    has_files = any(source.name in given for source in SOURCES)
    return with_rows_agreed(_for_own_files(options, given) if has_files else options, given)
