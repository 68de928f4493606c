"""Weights as their producers name them, for the tests. The bytes are golden's."""

import numpy as np
from models import E4M3

import mxkit


def as_mxfp4(name, values, **options):
    outputs = mxkit.quantize(values, dtype="e2m1", scale_layout="dense", **options).outputs
    return {f"{name}_packed": outputs["data"], f"{name}_scale": outputs["scale"]}


def as_modelopt_nvfp4(name, values, **options):
    made = mxkit.quantize(values, op="nvfp4", preset="modelopt", **options).quantized
    scales = {"_scale": made.scales.view(E4M3), "_scale_2": np.array(made.tensor_scale, "f4")}
    return {name: made.codes} | {name + suffix: each for suffix, each in scales.items()}


def as_fp8(name, values, tile="0x0", suffix="_scale"):
    outputs = mxkit.quantize(values, op="fp8-tiled", tile=tile).outputs
    return {name: outputs["data"].view(E4M3), name + suffix: outputs["scale"]}


def verdicts(report):
    return [each["verdict"] for each in report.tensors]


def faults(report):
    return [(each["kind"], each["tensor"]) for each in report.faults]
