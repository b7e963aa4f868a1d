"""Run by a test in a fresh process: trains many short epochs, and prints what that process looked like meanwhile."""

import json
import resource
import sys
from pathlib import Path

import stretto
from stretto.events import Log
from stretto.report.monitor import Monitor

corpus, run, model, epochs, validate_every = sys.argv[1:]
see, resident, loaded_early = Monitor.see, [], []


def watch(self, row):
    if not resident:
        loaded_early.extend(name for name in ("stretto.report.pictures",) if name in sys.modules)
        Log("stretto.test").warning("A planted warning.")
    resident.append(int(Path("/proc/self/statm").read_text().split()[1]) * resource.getpagesize() / 1e6)
    see(self, row)


Monitor.see = watch
settings = {"train.validate_every": int(validate_every)}
stretto.train(corpus, run, model=model, size="tiny", epochs=int(epochs), settings=settings, progress=False)
print(json.dumps({"megabytes": resident, "loaded_early": loaded_early}))
