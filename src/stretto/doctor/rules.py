"""From an examination to a bottleneck and findings. Nothing here measures."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Literal

from stretto.display import counted
from stretto.doctor.measurements import Change, Convolution, Examination, Profile, Trial

Bottleneck = Literal["data", "launch", "compute", "communication"]

_DOMINANT = 0.25  # of a step, spent waiting
_SIGNIFICANT = 0.1
_CLEAR_GAIN = 1.15  # above a short trial's noise
_MOSTLY_FIXED, _NEARLY_ALL_FIXED = 0.6, 0.8
_HARDLY_COMPUTING, _LITTLE_COMPUTING = 0.03, 0.1  # of the matrix-product rate
_GPU_IDLE = 0.5
_MUCH_PADDING = 0.25
_SLOW_STORAGE = 10e6
_BUSY = 0.2  # of our cores, taken by other programs
# Healthy convolutions with few channels run up to about this many times longer than their arithmetic needs.
_CONVOLUTION_SLACK = 12
_CALL_SECONDS = {False: 1e-3, True: 1e-4}  # what a forward and backward call may cost anyway, on a CPU and on a GPU


@dataclass(frozen=True)
class Finding:
    cause: str
    evidence: str
    fix: str
    gain: float | None = None  # frames/s with the fix over frames/s without, if a trial measured it


def _trial(examination: Examination, change: Change) -> Trial | None:
    return max((trial for trial in examination.trials if trial.change == change), key=lambda t: t.gain, default=None)


def _gaining(examination: Examination, change: Change) -> Trial | None:
    trial = _trial(examination, change)
    return trial if trial and trial.gain >= _CLEAR_GAIN else None


def fixed_share(examination: Examination) -> float | None:
    """How much of a step's time does not grow with the batch, from the trial of a larger one."""
    if (trial := _trial(examination, "batch")) is None:
        return None
    return min(max((trial.factor - trial.factor / trial.gain) / (trial.factor - 1), 0), 1)


def product_share(examination: Examination) -> float:
    profile = examination.profiles[0]
    return profile.flops / examination.probe_share / profile.seconds / examination.machine.product_rate


def _gpu_idle_share(examination: Examination) -> float:
    profile = examination.profiles[0]
    return max(1 - sum(profile.stages.values()) / profile.seconds, 0) if examination.machine.gpu else 0


def _emulated(examination: Examination) -> list[str]:
    return sorted(set(examination.setup.precisions.values()) - {"fp32", *examination.machine.native_half})


def bottleneck(examination: Examination) -> Bottleneck:
    data, communication = (examination.pace.share(stage) for stage in ("data", "communication"))
    # A rank that waits for data makes the others wait for it, which is still the data's fault.
    starved = max(stages.get("data", 0) for stages in examination.pace.stages_by_rank) / examination.pace.step_seconds
    if max(data, starved) >= _DOMINANT:
        return "data"
    if communication >= _DOMINANT or (communication >= _SIGNIFICANT and _straggler(examination) is not None):
        return "communication"
    if _emulated(examination) or any(slow_convolutions(examination, profile) for profile in examination.profiles[:1]):
        return "compute"
    fixed, computing = fixed_share(examination), product_share(examination)
    if fixed is None:  # no larger batch could be tried
        launching = computing < _HARDLY_COMPUTING
    else:
        launching = fixed >= (_MOSTLY_FIXED if computing < _LITTLE_COMPUTING else _NEARLY_ALL_FIXED)
    return "launch" if launching or _gpu_idle_share(examination) >= _GPU_IDLE else "compute"


def _straggler(examination: Examination) -> int | None:
    """The rank that the others wait for: it hardly waits itself."""
    pace = examination.pace
    waits = [stages.get("communication", 0) for stages in pace.stages_by_rank]
    return waits.index(min(waits)) if (max(waits) - min(waits)) / pace.step_seconds >= _DOMINANT else None


def slow_convolutions(examination: Examination, profile: Profile) -> list[tuple[Convolution, float]]:
    """Each with the times longer that it takes than its arithmetic needs, if together they matter. Worst first."""
    machine, found = examination.machine, []
    for each in profile.convolutions:
        needed = max(each.flops / machine.product_rate, each.traffic / machine.copy_rate, 1e-9)
        if each.seconds > _CONVOLUTION_SLACK * needed + each.calls * _CALL_SECONDS[machine.gpu]:
            found.append((each, each.seconds / needed))
    matters = sum(each.seconds for each, _ in found) >= 2 * _SIGNIFICANT * sum(profile.stages.values())
    return sorted(found, key=lambda pair: -pair[0].seconds) if matters else []


def _data(examination: Examination) -> Iterator[Finding]:
    share, rate = examination.pace.share("data"), examination.machine.storage_rate
    local = "Point STRETTO_CACHE at a local SSD"
    if share >= _SIGNIFICANT:
        evidence = f"{share:.0%} of each step is spent waiting for data."
        trial = _gaining(examination, "loaders")
        yield Finding("The loader is slow", evidence, trial.fix if trial else local, trial.gain if trial else None)
    if rate is not None and rate < _SLOW_STORAGE:
        evidence = f"Scattered reads in the cache's folder run at {rate / 1e6:.1f} MB/s."
        yield Finding("The cache is on slow storage", evidence, local)
    if trial := _gaining(examination, "masking"):
        evidence = f"Loss masking is off, and {examination.setup.padding:.0%} of the frames are padding."
        yield Finding("Time is spent learning the padding", evidence, trial.fix, trial.gain)
    if (padding := examination.setup.padding) >= _MUCH_PADDING:
        fix = "--set data.max_shapes=32, or a smaller batch if an epoch has only a few"
        yield Finding("Batches hold much padding", f"{padding:.0%} of the frames computed are padding.", fix)


def _ranks(examination: Examination) -> Iterator[Finding]:
    pace, machine, more = examination.pace, examination.machine, _trial(examination, "devices")
    if (slow := _straggler(examination)) is not None:
        wait = max(stages["communication"] for stages in pace.stages_by_rank) / pace.step_seconds
        evidence = f"Other ranks spend up to {wait:.0%} of each step waiting for rank {slow}."
        yield Finding(f"Rank {slow} is slow", evidence, "Stop other programs on its device and cores, or leave it out")
    elif pace.share("communication") >= 2 * _SIGNIFICANT:
        evidence = f"{pace.share('communication'):.0%} of each step is spent exchanging them."
        trial = _gaining(examination, "exchange")
        fix = trial.fix if trial else "--set train.accumulate=4, or a larger batch, to exchange less often"
        yield Finding("Gradients travel slowly", evidence, fix, trial.gain if trial else None)
    if more and more.gain >= _CLEAR_GAIN and more.factor < 1:
        yield Finding("One device is faster than these together", "A trial on one was faster.", more.fix, more.gain)
    elif machine.gpu and examination.setup.ranks == 1 and machine.visible_gpus > 1 and (not more or more.gain > 1):
        evidence = f"One of {machine.visible_gpus} GPUs is in use."
        yield Finding("GPUs stand idle", evidence, f"--devices {machine.visible_gpus}", more.gain if more else None)


def _load(examination: Examination) -> Iterator[Finding]:
    machine = examination.machine
    taken = machine.contested_cores or 0
    if taken >= _BUSY * min(machine.threads * machine.ranks_here, machine.cores):
        evidence = f"Other programs took {taken:.1f} of the cores that training needs, so every timing here is suspect."
        yield Finding("The machine is busy", evidence, "Stop them, and run the doctor again")


def _threads(examination: Examination) -> Iterator[Finding]:
    machine, trial = examination.machine, _gaining(examination, "threads")
    threads = machine.threads * machine.ranks_here
    evidence = f"{counted(threads, 'computing thread')} on {counted(machine.cores, 'core')}."
    if threads > machine.cores and not (machine.gpu and machine.threads == 1):
        fix = "Unset OMP_NUM_THREADS" if machine.threads > 1 else f"--devices {machine.cores}"
        yield Finding("Threads are oversubscribed", evidence, fix, trial.gain if trial else None)
    elif trial:
        cause = "Cores stand idle" if trial.factor > 1 else "Threads compete with other programs for the cores"
        yield Finding(cause, evidence, trial.fix, trial.gain)


def _arithmetic(examination: Examination) -> Iterator[Finding]:
    trial, precisions = _gaining(examination, "precision"), examination.setup.precision
    if emulated := _emulated(examination):
        cause = f"Half precision ({emulated[0]}) on a {'GPU' if examination.machine.gpu else 'CPU'} without it"
        evidence = f"This device emulates {emulated[0]}, and reaches {product_share(examination):.1%} of its fp32 rate."
        yield Finding(cause, evidence, trial.fix if trial else "--precision fp32", trial.gain if trial else None)
        return  # it slows every convolution too
    if trial:
        yield Finding("Another precision is faster here", f"Training computes in {precisions}.", trial.fix, trial.gain)
    for profile in examination.profiles:
        if slow := slow_convolutions(examination, profile):
            share = sum(each.seconds for each, _ in slow) / sum(profile.stages.values())
            named = ", ".join(f"{each.name} ({times:.0f}x)" for each, times in slow[:3])
            more = f" and {len(slow) - 3} more" if len(slow) > 3 else ""
            evidence = f"{named}{more}: {share:.0%} of a step."
            fix = "Try another build of PyTorch or cuDNN, with --save before and --compare after"
            yield Finding("A convolution is far slower than its arithmetic allows", evidence, fix)
            return


def _launches(examination: Examination) -> Iterator[Finding]:
    setup = examination.setup
    if trial := _gaining(examination, "path"):
        yield Finding("The tuned path is off", f"Training takes the {setup.path}.", trial.fix, trial.gain)
    if trial := _gaining(examination, "r"):
        evidence = "Each reads all of its weights, and a higher reduction factor makes them fewer."
        yield Finding("The decoder takes many small steps", evidence, trial.fix, trial.gain)
    if bottleneck(examination) != "launch":
        return
    if trial := _gaining(examination, "batch"):
        evidence = (
            f"At {counted(round(setup.clips / setup.ranks), 'clip')} a device, {fixed_share(examination):.0%} of a step"
            " is the fixed cost of launching operations and reading weights."
        )
        yield Finding("Batches are too small", evidence, trial.fix, trial.gain)
    if (trial := _gaining(examination, "devices")) and trial.factor > 1 and not examination.machine.gpu:
        evidence = "Small operations gain little from several threads."
        yield Finding("Processes would use the cores better", evidence, trial.fix, trial.gain)


def _other_gains(examination: Examination, named: set[str]) -> Iterator[Finding]:
    """No clear gain goes unnamed, even if no rule sees a fault behind it."""
    for trial in sorted(examination.trials, key=lambda trial: -trial.gain):
        if trial.gain >= _CLEAR_GAIN and trial.fix not in named:
            if trial.change in ("batch", "devices"):
                cause = "A larger batch is faster" if trial.change == "batch" else "More devices are faster"
                evidence = "An epoch then has fewer updates, so the model may not learn sooner."
            else:
                cause, evidence = "Another setting is faster", "A trial measured it."
            yield Finding(cause, evidence, trial.fix, trial.gain)


def findings(examination: Examination) -> list[Finding]:
    """Faults whose fix could not be tried come first, then faults by their measured gain, and then other gains."""
    rules = _load, _data, _ranks, _threads, _arithmetic, _launches
    found = [finding for rule in rules for finding in rule(examination)]
    found.sort(key=lambda finding: (finding.gain is not None, -(finding.gain or 0)))
    return [*found, *_other_gains(examination, {finding.fix for finding in found})]
