"""A warning, before step 1, of a run that would take a CPU more than a day."""

import time

from stretto.doctor.probe import Probe, typical_batch
from stretto.events import Log
from stretto.runs.checkpoints import RunState
from stretto.setup.assemble import Assembly
from stretto.training.budget import Budget
from stretto.training.schedule import Position

log = Log(__name__)

_DAY = 86400
_SHARES = (1 / 64, 1 / 64, 1 / 16, 1 / 4, 1)  # the first is cold
_LONG_ENOUGH_SECONDS = 1.5
_SLOWEST_FRAMES_PER_SECOND = 30  # a run that ends within a day even so is not worth timing


def _seconds_a_batch(assembly: Assembly, position: Position) -> float:
    """From growing shares of a typical batch, since a whole one may take minutes."""
    stepper, hop, timed = assembly.stepper, assembly.config.audio.hop_length, dict[float, float]()
    whole = typical_batch(assembly.training)
    for share in _SHARES:
        probe, started = Probe(whole, share, bool(stepper.recipe.segment_frames), hop), time.perf_counter()
        stepper.dry_step(probe.batch, position)
        timed[probe.true_share] = time.perf_counter() - started
        if len(timed) > 1 and timed[probe.true_share] > _LONG_ENOUGH_SECONDS:
            break
    (first, fixed), (last, seconds) = min(timed.items()), max(timed.items())
    return seconds if last == 1 else seconds + max(seconds - fixed, 0) * (1 - last) / (last - first)


def warn_of_days(assembly: Assembly, state: RunState) -> None:
    settings, plan = assembly.config.train, assembly.training.plan
    if assembly.stepper.device.type != "cpu":
        return
    budget, seconds = Budget(settings, state), 0.0
    if (budget.steps - state.step) * settings.accumulate * plan.real_frames / len(
        plan
    ) > _DAY * _SLOWEST_FRAMES_PER_SECOND:
        seconds = settings.accumulate * _seconds_a_batch(assembly, Position((state.step + budget.steps) // 2))
    if (days := budget.seconds_left(state, seconds) / _DAY) > 1:
        log.warning(
            "This run would take about %.1f days on this CPU. The default voice trains in minutes: leave out --model,"
            " --size and --config. Or use a GPU, --size small, or a limit such as --minutes 60.",
            days,
        )
