"""A pytest plugin for `gpu_check`, which appends each result to the file that RESULT_LOG names."""

import json
import os
from pathlib import Path


def pytest_runtest_logreport(report):
    row = {"test": report.nodeid, "when": report.when, "outcome": report.outcome, "text": report.longreprtext}
    with Path(os.environ["RESULT_LOG"]).open("a") as log:
        print(json.dumps(row), file=log)
