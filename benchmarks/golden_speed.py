"""Golden against torchao's `to_mx` on 4096 x 4096 bf16, one thread each, side by side.

scripts/setup peers && PYTHONPATH=. build/venv/bin/python benchmarks/golden_speed.py
"""

import timeit
from collections.abc import Callable
from functools import partial

import torch
import torchao
from torchao.prototype.mx_formats.mx_tensor import to_mx

import mxkit


def best_seconds(call: Callable[[], object]) -> float:
    return min(timeit.repeat(call, number=1, repeat=7))


def main() -> None:
    torch.set_num_threads(1)
    torch.manual_seed(0)
    values = torch.randn(4096, 4096, dtype=torch.bfloat16)
    print(f"torch {torch.__version__}, torchao {torchao.__version__}")
    for name, dtype in (("e4m3", torch.float8_e4m3fn), ("e2m1", torch.float4_e2m1fn_x2)):
        ours = best_seconds(partial(mxkit.quantize, values, dtype=name, preset="torchao"))
        theirs = best_seconds(partial(to_mx, values, dtype, 32))
        print(
            f"{name}: golden {ours * 1e3:.0f} ms, torchao {theirs * 1e3:.0f} ms, "
            f"{theirs / ours:.1f} times as fast"
        )


if __name__ == "__main__":
    main()
