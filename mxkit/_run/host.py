"""What the machine that mxkit itself runs on can execute."""

import platform
from functools import cache
from pathlib import Path

_X86_64_V3 = {"avx2", "bmi1", "bmi2", "f16c", "fma", "movbe"}


def is_x86_64() -> bool:
    return (platform.system(), platform.machine()) == ("Linux", "x86_64")


@cache
def has_avx2() -> bool:
    """With all else that the compiler may use in the kernels for AVX2."""
    return is_x86_64() and set(Path("/proc/cpuinfo").read_text().split()) >= _X86_64_V3
