"""What the default suite has for every operator, and which cases reach a launcher."""

import itertools
import json
import math

import pytest

import mxkit
from mxkit._compare.criterion import EQUAL_BYTES
from mxkit._gen.generate import generate
from mxkit._gen.registry import BUILT_IN
from mxkit._operators.common.pairs import each_of, in_pairs
from mxkit._run.kernel_types import kernel_types
from mxkit._run.machine import Machine
from mxkit._run.selection import Selector
from mxkit._run.suite import RunSettings, plan_tasks

COPY = "sh -c 'for f in *golden.bin; do cp $f ${f%golden.bin}output.bin; done'"


def default_tasks(machine):
    return plan_tasks(Selector((), {}, machine), RunSettings(), machine, EQUAL_BYTES, build=False)


@pytest.fixture(scope="module")
def tasks():
    return default_tasks(Machine())


@pytest.mark.parametrize("op", [each.name for each in BUILT_IN if each.in_tree])
def test_each_operator_meets_three_pes_and_sizes_past_16_bits(tasks, op):
    own = [task for task in tasks if task.job.kind.operator_name == op]
    assert {machine.pe for task in own for machine in task.machines} == {1, 3, 4}
    shapes = [task.job.options["shape"] for task in own]
    assert max(map(max, shapes)) > 1 << 16 and max(map(math.prod, shapes)) > 1 << 18


def test_every_case_meets_a_short_and_a_long_vector_unless_it_is_large(tasks):
    for task in tasks:
        vlens, pes = ({getattr(each, name) for each in task.machines} for name in ("vlen", "pe"))
        assert task.job.pe or (vlens >= {128, 256} and 1 in pes and len(pes) > 1), task.job


def test_no_default_case_of_a_product_is_lost_to_a_mistake_in_its_options():
    for name in ("MATMUL_TILED", "MATMUL_GROUPED", "MATMUL_MIXED", "MATMUL_PACKED", "MATMUL_INT8"):
        selector = Selector([name], {}, Machine())
        (kind,) = selector.kinds
        for case in selector.pairings(kind, full=False):
            assert selector.jobs([(kind, case)])


def test_no_extra_case_is_ruled_out_by_a_mistake_in_its_options():
    for kind in kernel_types().values():
        selector = Selector([kind.name], {}, Machine())
        for case in selector.extras(kind, full=False):
            case = {name: value for name, value in case.items() if name != "pe"}
            assert selector.jobs([(kind, case)])


def test_every_two_choices_meet():
    factors = [each_of(f"f{at}", *range(size)) for at, size in enumerate((5, 5, 4, 3, 5, 2))]
    cases = in_pairs(*factors)
    for first, second in itertools.combinations(factors, 2):
        for one, other in itertools.product(first, second):
            assert any((one | other).items() <= case.items() for case in cases)
    assert len(cases) == 25


def test_a_launcher_gets_every_case_of_every_type(tasks):
    launched = default_tasks(Machine(launcher="simulator {elf} {args}"))
    assert [task.job for task in launched] == [task.job for task in tasks]
    assert {task.job.kind.name for task in launched} == kernel_types().keys()


@pytest.mark.parametrize(
    ("options", "kind"),
    [
        ({"op": "matmul", "scaling": "tiled", "b_dtype": "e2m1"}, "MATMUL_TILED"),
        (
            {"op": "matmul", "scaling": "tiled", "b_dtype": "e3m2", "a_dtype": "bf16"},
            "MATMUL_MIXED",
        ),
        ({"op": "dequantize", "scaling": "tiled", "dtype": "e2m1"}, "DEQUANTIZE_TILED"),
        ({"op": "dequantize", "tile": "1x128", "dtype": "e2m3"}, "DEQUANTIZE_TILED"),
        ({"preset": "ggml"}, "TAIL_LOG2_FLOOR_FP4"),
        ({"algo": "even-1", "axis": 0}, "NONTAIL_EVEN_1_FP8"),
    ],
)
def test_what_only_golden_has_reaches_a_launcher(tmp_path, options, kind):
    most = "40x140x300" if options.get("op") == "matmul" else "140x300"
    report = mxkit.run(
        launcher=COPY, work_dir=tmp_path, jobs=1, max_shape=most, shard="1/2", **options
    )
    assert report and {run.type for run in report.runs} == {kind}, report.text()
    with pytest.raises(mxkit.MxkitError, match="nothing selected"):
        mxkit.run(work_dir=tmp_path, **options)


def test_the_summary_names_the_types_that_the_options_left_out(cli):
    words = "run --op dequantize --dtype e2m3 --shape 2x32 --pe 1 --work-dir cases"
    text = " ".join(cli(words, expect=0).out.split())
    others = ["DEQUANTIZE_INT8", "DEQUANTIZE_NVFP4", "DEQUANTIZE_TILED"]
    assert f"left out, as the options do not select them: {', '.join(others)}" in text
    left_out = json.loads(cli(words, "--json", expect=0).out)["left_out"]
    assert left_out == others


@pytest.mark.parametrize(
    "override", [{"scaling": "nvfp4"}, {"a-scaling": "nvfp4"}, {"a-dtype": "fp32"}], ids=str
)
def test_an_option_leaves_only_cases_that_can_be_made(override):
    """A case that it makes illegal must be left out, and not fail a right kernel."""
    selector = Selector(["MATMUL_PACKED", "MATMUL_MIXED"], override, Machine())
    extras = [(kind, each) for kind in selector.kinds for each in selector.extras(kind, False)]
    small = [job for job in selector.jobs([], extras) if math.prod(job.options["shape"]) < 20_000]
    assert len(small) >= 5
    for job in small:
        assert generate(job.options).golden["data"].shape == job.options["shape"][:2]
