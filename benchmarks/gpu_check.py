"""Run the tests that need a GPU, and record the results with the card and versions: `make gpu-check`.

Each model and each other test file gets a process of its own, since one CUDA fault fails all that follows it.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from benchmarks import machine
from benchmarks.sides import ROOT

_FAMILIES = ("tacotron2", "tacotron", "glow-tts", "mb-melgan", "source-filter-vocoder", "source-filter")
_PYTEST = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider"]


def groups(tests, root):
    # Only the files that hold such tests, since the others may import what a GPU's machine lacks.
    paths = sorted((root / tests).rglob("test_*.py"))
    files = [
        path.relative_to(root) for path in paths if re.search(r"^[^\"'\n]*mark\.gpu", path.read_text("utf-8"), re.M)
    ]
    command = [*_PYTEST, "--collect-only", "-m", "gpu", *files]
    listing = subprocess.run(command, cwd=root, capture_output=True, text=True)
    found = defaultdict(list)
    for test in (line for line in listing.stdout.splitlines() if "::" in line and not line.startswith(" ")):
        found[next((name for name in _FAMILIES if name in test.partition("[")[2]), test.split("::")[0])].append(test)
    # A file that does not import is reported too, with the error that it raised.
    errors = [line for line in listing.stdout.splitlines() if line.startswith(("ERROR ", "E   "))]
    if not found and not errors:  # pytest is missing, or conftest.py does not import
        errors = [f"No GPU test was found: {(listing.stdout + listing.stderr).strip()[-2000:]}"]
    return found, errors


def run_group(tests, root, deadline):
    """pytest writes each result as it comes, so those before a crash or the deadline are kept."""
    with tempfile.TemporaryDirectory() as folder:
        (log := Path(folder) / "results.jsonl").touch()
        try:
            command, seconds = [*_PYTEST, "-p", "benchmarks.result_log", *tests], deadline - time.monotonic()
            paths = os.pathsep.join(map(os.path.abspath, [ROOT, *sys.path]))
            variables = os.environ | {"RESULT_LOG": str(log), "PYTHONPATH": paths}
            ended = subprocess.run(command, cwd=root, env=variables, capture_output=True, text=True, timeout=seconds)
            cause = f"pytest ended with status {ended.returncode}: {ended.stderr[-2000:]}"
        except subprocess.TimeoutExpired:
            cause = "ran out of time"
        rows = [json.loads(line) for line in log.read_text().split("\n")[:-1]]
    problems = dict.fromkeys(tests, cause)
    for row in rows:
        if row["outcome"] != "passed":
            problems[row["test"]] = f"{row['outcome']}: {row['text'][-2000:]}"
        elif row["when"] == "call":
            del problems[row["test"]]
    return {"passed": len(tests) - len(problems), "problems": problems}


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
            problems = [f"{test} ({why.strip().splitlines()[-1][:100]})" for test, why in result["problems"].items()]
            print(f"{name}: {result['passed']} passed", *problems, sep="\n  not passed: ", flush=True)
            machine.write_report(options.json, report)
    report["passed"] = bool(results) and not errors and not any(result["problems"] for result in results.values())
    machine.write_report(options.json, report)
    print(*errors, f"{'Passed' if report['passed'] else 'Failed'}; see {options.json}.", sep="\n")
    return int(not report["passed"])


if __name__ == "__main__":
    sys.exit(main())
