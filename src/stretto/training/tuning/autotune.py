"""Choosing among an operation's implementations by timing them, once for each machine."""

import time
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import cache, partial

import torch

from stretto.data.cache.locations import cache_path, read_index, write_index
from stretto.events import Log
from stretto.ops.common.tuned import Tunable, cudnn_autotuning
from stretto.training.cuda_graphs import Recorder
from stretto.training.tuning.device import hardware, synchronise

log = Log(__name__)

Trials = Mapping[str, Callable[[], object]]

_TIMED_ROUNDS, _ENOUGH_SECONDS = 5, 4.0
# A later candidate must win by this much, so that timing noise seldom changes the choice, and with it the rounding.
_CLEAR_WIN = 0.85


def _seconds(trial: Callable[[], object], device: torch.device) -> float:
    started = time.perf_counter()
    trial()
    synchronise(device)
    return time.perf_counter() - started


@cudnn_autotuning(True)
def _time(trials: Trials, device: torch.device) -> dict[str, float]:
    # The first round warms up. Candidates take turns, so that a busy moment does not fall on one alone.
    rounds = list[dict[str, float]]()
    while len(rounds) <= _TIMED_ROUNDS and sum(sum(times.values()) for times in rounds[1:]) < _ENOUGH_SECONDS:
        rounds.append({name: _seconds(run, device) for name, run in trials.items()})
    return {name: min(times[name] for times in rounds[1:]) for name in trials}


def fastest(seconds: Mapping[str, float], clear_win: float = _CLEAR_WIN) -> str:
    return next(name for name, own in seconds.items() if own * clear_win <= min(seconds.values()))


def in_graphs(tunable: Tunable, recorder: Recorder) -> Tunable:
    """Timed as it will train. Outside a graph, Python's time for each launch would hide the kernels' own."""

    @cache
    def replay_of(name: str) -> Callable[[], None]:
        with recorder.warming_up():
            tunable.trials[name]()
        return recorder.record(tunable.trials[name])[0]

    def replay(name: str) -> None:
        replay_of(name)()

    return replace(tunable, name=f"{tunable.name} in a graph", trials={n: partial(replay, n) for n in tunable.trials})


def _key(name: str, device: torch.device) -> str:
    half = f" in {torch.get_autocast_dtype(device.type)}" if torch.is_autocast_enabled(device.type) else ""
    return f"{name}{half} on {hardware(device)}"


def timings(name: str, trials: Trials, device: torch.device) -> tuple[dict[str, float], str]:
    """Each candidate's seconds under the autocast in force, and whether they were "timed" or "remembered"."""
    path = cache_path("timings", _key(name, device))
    if (times := read_index(path)).keys() == trials.keys():
        return {each: times[each] for each in trials}, "remembered"
    times = _time(trials, device)
    write_index(path, times)
    return times, "timed"


def autotune(tunables: Sequence[Tunable], device: torch.device, earlier: Mapping[str, str]) -> dict[str, str]:
    """Return each one's winner. Those in `earlier` stand if they were for this machine."""
    choices = {}
    for tunable in tunables:
        key = _key(tunable.name, device)
        if earlier.get(key) in tunable.trials:
            winner, evidence = earlier[key], "as earlier in this run"
        else:
            times, source = timings(tunable.name, tunable.trials, device)
            winner = fastest(times)
            evidence = f"{source}: " + ", ".join(f"{name} {1000 * seconds:.1f} ms" for name, seconds in times.items())
        log.info("%s: using %s (%s).", tunable.name, winner, evidence)
        choices[key] = winner
    return choices
