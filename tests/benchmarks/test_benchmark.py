"""The comparison with Coqui TTS: equal allocators, and tables that follow from the saved runs."""

import os
import platform
import subprocess
import sys
from types import SimpleNamespace

import pytest

from benchmarks import beside, tables
from benchmarks.sides import ALLOCATOR


def run_of(our_seconds, processor="A chip"):
    def side(seconds):
        facts = {"version": "1", "torch": "2", "peak_bytes": 2e9, "flops_per_frame": 1e8}
        return facts | {"frames": 600, "seconds": seconds}

    case = {"family": "glow-tts", "batch": "8 x 560", "stretto": side(our_seconds), "coqui": side([[4], [2]])}
    machine = {"processor": processor, "threads": 2, "stretto": "0", "torch": "2"}
    return {"machine": machine, "product_rate": 1e11, "cases": {"glow-tts:8": case}, "kept_bytes_per_frame": {}}


def test_a_row_is_the_median_of_one_machines_runs_and_a_run_the_median_of_its_steps():
    runs = [run_of([[1, 1, 9], [1]]), run_of([[2], [1]]), run_of([[3], [3]]), run_of([[6], [6]], "Another chip")]
    assert [line for line in tables.render(runs).splitlines() if "Glow" in line] == [
        "| Glow-TTS | 8 x 560 | 200 | 100 | **2.00x** | 3: 1.00 to 3.00x | 2.00 / 2.00 | 20% / 10% |",
        "| Glow-TTS | 8 x 560 | 50 | 100 | **0.50x** | 1 | 2.00 / 2.00 | 5% / 10% |",
    ]
    assert tables.render(runs) in tables.page_with(runs)


def test_a_turn_runs_the_checkouts_own_source_on_a_copy_and_leaves_out_the_warm_up(tmp_path):
    (package := tmp_path / "src/stretto").mkdir(parents=True)
    (package / "__init__.py").touch()
    (package / "__main__.py").write_text(
        "import json, sys\n"
        "rows = [{'step': step, 'steps': 10, 'frames': 100, 'seconds': s} for step, s in ((20, 9), (30, 1), (40, 3))]\n"
        "rows += [{'step': 40, 'validation_loss': float(sys.argv[-1])}]\n"
        "print(*map(json.dumps, rows), sep='\\n', file=open(sys.argv[4] + '/metrics.jsonl', 'a'))\n"
    )
    (run := tmp_path / "run").mkdir()
    (run / "metrics.jsonl").write_text('{"step": 10}\n')
    speed, _, last_step = beside.resume(tmp_path, 1, SimpleNamespace(run=run, dataset="clips", warm_up=10, steps=20))
    assert (speed, last_step, beside.rows_of(run)) == (50, 40, [{"step": 10}])


@pytest.mark.skipif(not tables.saved_runs(), reason="no run is saved in benchmarks/results")
def test_the_docs_tables_are_those_of_the_saved_runs():
    assert tables.PAGE.read_text() == tables.page_with(tables.saved_runs())


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="tunes glibc")
@pytest.mark.parametrize(("variables", "kept"), [(ALLOCATOR, True), ({"GLIBC_TUNABLES": ""}, False)])
def test_a_sides_process_keeps_the_memory_that_it_frees(variables, kept):
    code = "b'x' * int('100000000'); print(open('/proc/self/statm').read().split()[1])"
    pages = subprocess.check_output([sys.executable, "-c", code], env=os.environ | variables)
    assert (int(pages) * os.sysconf("SC_PAGESIZE") > 1e8) == kept
