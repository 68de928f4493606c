"""The cases of `pack`."""

from collections.abc import Iterator

from mxkit._operators.parts import BenchSuite, Options, Plan, Plans, Row
from mxkit._operators.plans import benchmarks
from mxkit._operators.plans.pairs import each_of, in_pairs

# Only a format's width matters.
_KERNELS: list[Options] = [
    {"scaling": "mx", "dtype": "e2m1"},
    {"scaling": "mx", "dtype": "e4m3"},
    {"scaling": "nvfp4", "dtype": "e2m1"},
    {"scaling": "tensor", "dtype": "e5m2"},
]
_MX: Options = {"scaling": "mx"}
_SCENARIOS: list[Options] = [
    {"shape": (133, 75), "pattern": "random-bits"},
    *(
        scenario | {"pattern": "heavy-tailed"}
        for scenario in (
            _MX | {"shape": (71, 45), "axis": 0, "dtype": "e2m1", "scale-layout": "interleaved"},
            _MX | {"shape": (150, 33), "axis": 0, "dtype": "e3m2", "block-size": 64},
            _MX | {"shape": (131, 200), "block-size": 96, "scale-layout": "swizzled"},
            {"shape": (300, 35), "axis": 0, "scaling": "tensor", "dtype": "e4m3"},
            {"shape": (64, 304), "scaling": "nvfp4", "dtype": "e2m1", "scale-layout": "swizzled"},
        )
    ),
]
_EXTRA: list[Options] = [
    *in_pairs(
        each_of("shape", (2, 3), (259, 161), (33, 259)),
        each_of("scale-layout", "compact", "dense", "swizzled", "interleaved"),
        each_of("axis", -1, 0),
        each_of("block-size", 32, 128),
        each_of("dtype", "e2m1", "e4m3"),
    ),
    {"shape": (8224, 32)},
    {"shape": (66001, 33), "pe": 3},
    {"shape": (33, 66001), "pe": 1},
    {"shape": (66001, 3), "axis": 0, "pe": 3},
]
_FURTHER_SHAPES = ((1, 1), (32, 2112), (300, 17))


def _checks(_: Row) -> Plan:
    further = [kernel | {"shape": shape} for kernel in _KERNELS for shape in _FURTHER_SHAPES]
    scenarios, extra = (
        [each | {"poison-padding": True} for each in cases] for cases in (_SCENARIOS, _EXTRA)
    )
    return Plan(_KERNELS, scenarios, further=further, extra=extra)


def _benchmarks(plan: Plan, suite: BenchSuite) -> Iterator[Options]:
    if suite is BenchSuite.STANDARD:
        yield plan.kernels[0] | {"shape": (64, 1024), "pattern": "normal"}


PACK = Plans(_checks, _benchmarks, benchmarks.small_tensor)
