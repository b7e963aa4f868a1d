import json
import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

import stretto

pytestmark = pytest.mark.kernels

PACKAGE = Path(stretto.__file__).parent
_FEW_BYTES = 32  # ptxas may spill a register or two to fit one more block on a multiprocessor
# capability: the precision and options to compile it with, and the most shared memory that a block may have
TARGETS = {
    70: ("float16:every-option", 96 * 1024),
    75: ("float16:plain", 64 * 1024),
    80: ("float32:plain", 163 * 1024),
    86: ("bfloat16:plain", 99 * 1024),
    90: ("bfloat16:every-option", 227 * 1024),
    120: ("bfloat16:plain", 99 * 1024),
}
if not os.environ.get("EVERY_TRITON_TARGET"):  # `make test-kernels` sets it
    TARGETS = {capability: TARGETS[capability] for capability in (75, 90)}  # the least shared memory, and the most


@pytest.fixture(scope="module")
def compiled():
    """In a process of its own, since one cannot both interpret and compile."""
    command = [sys.executable, Path(__file__).with_name("compile_all.py")]
    command += [f"{capability}:{variant}" for capability, (variant, _) in TARGETS.items()]
    ended = subprocess.run(command, env=os.environ | {"TRITON_INTERPRET": "0"}, capture_output=True, text=True)
    assert ended.returncode == 0, ended.stderr
    return [json.loads(line) for line in ended.stdout.splitlines()]


def kernel_sources():
    return {*PACKAGE.glob("ops/*/kernels.py"), *PACKAGE.glob("ops/*/kernels/[!_]*.py")}


def every_kernel():
    """The Triton functions that are launched. The others are called by name."""
    text = "".join(path.read_text() for path in kernel_sources())
    names = re.findall(r"@triton\.jit.*\ndef (\w+)", text)
    return {name for name in names if not re.search(rf"(?<!def )\b{name}\(", text)}


@pytest.mark.parametrize("capability", TARGETS)
def test_every_kernel_compiles_within_shared_memory_and_registers(compiled, capability):
    rows = [row for row in compiled if row["capability"] == capability]
    assert {row["kernel"] for row in rows} == every_kernel()
    assert [row for row in rows if row["shared"] > TARGETS[capability][1] or row["spilled"] > _FEW_BYTES] == []


def test_no_kernel_uses_hoppers_asynchronous_products(compiled):
    """Triton has miscompiled them in kernels as small as these."""
    assert [row for row in compiled if row["wgmma"]] == []


def test_another_batch_shape_compiles_nothing(compiled):
    assert [row for row in compiled if row["recompiled"]] == []


def test_no_other_module_imports_triton_until_a_kernel_is_wanted():
    pattern = re.compile(r"^(from|import) (triton|stretto\.ops\.\w+(\.| import )kernels)", re.MULTILINE)
    assert {path for path in PACKAGE.rglob("*.py") if pattern.search(path.read_text())} == kernel_sources()
