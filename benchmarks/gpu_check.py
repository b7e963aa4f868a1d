"""Run the tests that need a GPU, and record the results with the card and versions: `make gpu-check`.

Each model and each other test file gets a process of its own, since one CUDA fault fails all that follows it.
"""

import argparse
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from xml.etree import ElementTree

from benchmarks import machine
from benchmarks.sides import ROOT

_FAMILIES = ("tacotron2", "tacotron", "glow-tts", "mb-melgan", "source-filter")
_PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


def groups(tests, root):
    listing = subprocess.run([*_PYTEST, "--collect-only", "-m", "gpu", tests], cwd=root, capture_output=True, text=True)
    found = defaultdict(list)
    for test in (line for line in listing.stdout.splitlines() if "::" in line and not line.startswith(" ")):
        found[next((name for name in _FAMILIES if name in test.partition("[")[2]), test.split("::")[0])].append(test)
    # A file that does not import may hold GPU tests, so it is reported too.
    return found, [line for line in listing.stdout.splitlines() if line.startswith("ERROR ")]


def run_group(tests, root, deadline):
    with tempfile.TemporaryDirectory() as folder:
        record = Path(folder) / "results.xml"
        try:
            command = [*_PYTEST, f"--junitxml={record}", *tests]
            ended = subprocess.run(
                command, cwd=root, capture_output=True, text=True, timeout=deadline - time.monotonic()
            )
        except subprocess.TimeoutExpired:
            return {"passed": 0, "problems": {"all": "ran out of time"}}
        if not record.exists():
            return {
                "passed": 0,
                "problems": {"all": f"pytest ended with status {ended.returncode}: {ended.stderr[-2000:]}"},
            }
        cases = list(ElementTree.parse(record).iter("testcase"))
    problems = {
        case.get("name"): f"{outcome.tag}: {(outcome.text or '')[-2000:]}"
        for case in cases
        for outcome in case
        if outcome.tag in ("failure", "error", "skipped")
    }
    return {"passed": len(cases) - len(problems), "problems": problems}


def main(arguments=None):
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--json", type=Path, required=True)
    parser.add_argument("--seconds", type=float, default=450, help="for everything")
    parser.add_argument("--processes", type=int, default=6, help="at a time")
    parser.add_argument("--root", type=Path, default=ROOT, help="the folder that holds tests/")
    parser.add_argument("--device", default="cuda")
    options = parser.parse_args(arguments)
    deadline, report = time.monotonic() + options.seconds, machine.describe(options.device)
    found, errors = groups("tests", options.root)
    results = {}
    report |= {"collection_errors": errors, "groups": results}
    with ThreadPoolExecutor(options.processes) as pool:
        outcomes = pool.map(lambda tests: run_group(tests, options.root, deadline), found.values())
        for name, result in zip(found, outcomes, strict=True):
            results[name] = result
            print(f"{name}: {result['passed']} passed", *result["problems"], sep="\n  not passed: ", flush=True)
    report["passed"] = bool(results) and not errors and not any(result["problems"] for result in results.values())
    machine.write_report(options.json, report)
    print(*errors, f"{'Passed' if report['passed'] else 'Failed'}; see {options.json}.", sep="\n")
    return int(not report["passed"])


if __name__ == "__main__":
    sys.exit(main())
