"""The cases of a grouped `matmul`."""

from itertools import cycle

from mxkit._golden.formats import VALUE_FORMATS
from mxkit._operators.common.plans import Options, Plan
from mxkit._operators.matmul.aimed_cases import aimed, shaped
from mxkit._operators.matmul.pairings import PACKED, pairing

_STORED: Options = {"b-kernel": "tail"}
_KERNELS: list[tuple[str, Options]] = [
    ("mxfp4 by mxint8", PACKED),
    ("nvfp4 by int8/1x32", PACKED),
    ("e4m3/128x128 by e4m3/1x128", PACKED),
    ("mxfp4 by bf16", _STORED),
    ("nvfp4 by nvfp4", _STORED),
    ("e5m2/5x32/bf16 by e4m3/5x64/fp16", _STORED),
    ("fp8 by fp32", PACKED),
    ("mxfp8 by mxfp8", {"a-kernel": "nontail", "b-kernel": "nontail"}),
    ("nvfp4 by fp16", PACKED),
]
_EXACT: Options = {"out-dtype": "fp32", "pattern": "normal"}
_BIAS: Options = {"generate-bias": True}
_USUAL_ENDS = "1,1,4,15"


def _groups(ends: str, n: int, k: int) -> Options:
    return {"group-ends": ends, "shape": (int(ends.rpartition(",")[2]), n, k)}


_SCENARIOS: list[Options] = [
    _groups(_USUAL_ENDS, 37, 70) | _BIAS,
    # Fewer pieces than PEs, which take turns from one expert to the next.
    _groups("1,2,3,4,5,6,7,8", 33, 136) | _EXACT,
    _groups("0,0,2,9,9", 70, 40) | _EXACT | _BIAS | {"beta": 0.5, "alpha": 0.3},
    _groups("1", 1, 1),
    # More rows than a band has.
    _groups("55,61", 33, 300) | {"pattern": "heavy-tailed", "beta": 1.0},
    _groups("2,3,7", 5, 33) | {"pattern": "corners", "out-dtype": "e4m3", "scale-d": 0.11},
    _groups("1,3,5", 300, 64) | _EXACT | _BIAS,
    _groups("5,12,24", 40, 72) | _EXACT | {"b-plant": "rare-scales"},
    _groups("1,9", 33, 4200) | _EXACT,
]
_MANY_EXPERTS = ",".join(str(expert * expert // 200) for expert in range(1, 129))


def _case(name: str, ends: str, n: int, k: int) -> Options:
    case = _groups(ends, n, k)
    return shaped(name, case["shape"]) | _STORED | case


_EXTRA: list[Options] = [
    _case("fp8 by fp8", "2,2,3,9", 37, 70) | {"scale-a": 0.013, "scale-b": "0.7,5,3,0.011"},
    _case("mxfp4 by mxfp8", "1,7", 133, 70)
    | {"a-scale-layout": "swizzled", "b-scale-layout": "swizzled", "scale-b": "0.3,7"},
    _case("mxfp4 by mxint8", "3,5", 37, 70)
    | {"b-kernel": "nontail", "b-scale-layout": "interleaved"},
    _case("int8/1x0/fp16 by int8/48x32", "30,70", 33, 100) | PACKED,
    _case("nvfp4 by mxint8", _MANY_EXPERTS, 3, 16) | _BIAS | {"pe": 4},
    # A is prepared a span at a time.
    _case("mxfp8 by bf16", "1,4", 33, 13000) | {"pe": 3},
    _case("mxfp4 by mxint8", "2,66001", 1, 3) | {"pe": 3},
]


def grouped_plan() -> Plan:
    fixed = {"poison-padding": True}
    kernels = [
        pairing(name) | storage | {"out-dtype": out, "group-ends": _USUAL_ENDS}
        for (name, storage), out in zip(_KERNELS, cycle(VALUE_FORMATS), strict=False)
    ]
    # The runner stretches the usual groups over each case's rows.
    further = [
        kernel | each | fixed
        for kernel, (name, _) in zip(kernels[:2], _KERNELS, strict=False)
        for each in aimed(name)
    ]
    scenarios, extra = ([each | fixed for each in cases] for cases in (_SCENARIOS, _EXTRA))
    return Plan(kernels, scenarios, further=further, extra=extra)
