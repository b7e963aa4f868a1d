"""The verdict in plain words, for 80 columns."""

from collections.abc import Iterator, Sequence
from functools import partial

from stretto.display import clock, counted
from stretto.doctor.comparison import facts, slowdowns
from stretto.doctor.measurements import Examination, Profile
from stretto.doctor.rules import Finding, bottleneck, product_share
from stretto.terminal import wrapping

_MEANINGS = {
    "data": "The device waits for batches.",
    "launch": "Most of a step is fixed cost, not arithmetic.",
    "compute": "The device is busy with the model's arithmetic.",
    "communication": "The devices wait for each other.",
}
_LEAST_SHARE_SHOWN = 0.015
wrap = partial(wrapping.wrap, width=79)


def _seconds(seconds: float) -> str:
    return f"{seconds:.1f} s" if seconds >= 10 else f"{seconds * 1000:,.{0 if seconds >= 0.01 else 1}f} ms"


def _duration(seconds: float) -> str:
    return f"{seconds / 86400:.1f} days" if seconds >= 2 * 86400 else clock(seconds)


def _rate(flops: float) -> str:
    return f"{flops / 1e12:.1f} TFLOP/s" if flops >= 1e12 else f"{flops / 1e9:.0f} GFLOP/s"


def _speed(examination: Examination) -> Iterator[str]:
    pace, setup, rate = examination.pace, examination.setup, _rate(examination.machine.product_rate)
    how = f"over {counted(pace.steps, 'step')}" if pace.steps else "estimated from part of a batch"
    epoch, whole = _duration(setup.epoch_frames / pace.frames_per_second), _duration(examination.run_seconds)
    yield f"  {pace.frames_per_second:,.0f} frames/s, {how}"
    step = f"{_seconds(pace.step_seconds)} a step of {counted(round(setup.clips), 'clip')}"
    yield f"  {step}" if pace.steps else f"  {step}, estimated"
    yield f"  estimated: {epoch} an epoch, and {whole} for the whole run"
    memory = f"{pace.peak_bytes / 1e9:.1f} GB"
    memory = f"estimated at {memory} or more" if pace.peak_estimated else f"{memory} on the worst batch"
    yield f"  {setup.padding:.1%} padding; peak memory {memory}"
    yield f"  {product_share(examination):.1%} of this machine's matrix-product rate, {rate}"
    for trial in examination.trials:
        if trial.change == "devices" and trial.factor < 1:
            efficiency = f"{trial.factor / trial.gain:.0%} scaling efficiency"
            yield f"  {setup.ranks} devices give {1 / trial.gain:.2f}x one's frames/s: {efficiency}"


def _breakdown(profile: Profile, computing: float, waits: dict[str, float]) -> Iterator[str]:
    """The profile's shares, of `computing` seconds."""
    total, scale = computing + sum(waits.values()), computing / sum(profile.stages.values())

    def line(name: str, *spent: float) -> str:
        columns = "".join(f"{_seconds(each):>11}" for each in spent) if len(spent) == 2 else ""
        return f"  {name:32}{sum(spent) / total:5.0%}{_seconds(sum(spent)):>11}{columns}"

    yield f"  {'':32}{'':5}{'in all':>11}{'forward':>11}{'backward':>11}"
    left = [sum(t for name, t in profile.stages.items() if name.endswith(kind)) for kind in ("forward", "backward")]
    for name, (forward, backward) in sorted(profile.modules.items(), key=lambda item: -sum(item[1])):
        if (forward + backward) * scale / total >= _LEAST_SHARE_SHOWN:
            left = [left[0] - forward, left[1] - backward]
            yield line(name, forward * scale, backward * scale)
    yield line("losses and the rest", *(max(each, 0) * scale for each in left))
    for name, spent in profile.stages.items():
        if name.endswith("update"):
            yield line(name.replace("_update", "'s update").replace("update", "optimiser"), spent * scale)
    yield from (line(name, spent) for name, spent in waits.items())


def _whole_batch(profile: Profile, share: float) -> Profile:
    stages = {name: spent if name.endswith("update") else spent / share for name, spent in profile.stages.items()}
    modules = {name: (forward / share, backward / share) for name, (forward, backward) in profile.modules.items()}
    return profile.model_copy(update={"stages": stages, "modules": modules})


def _steps(examination: Examination) -> Iterator[str]:
    pace, (first, *later) = examination.pace, (_whole_batch(p, examination.probe_share) for p in examination.profiles)
    waits = {"waiting for data": pace.stage("data"), "transfer": examination.transfer_seconds}
    if examination.setup.ranks > 1:
        waits["communicating and waiting"] = pace.stage("communication")
    share = examination.probe_share
    yield "\nWhere a step goes" + (f", estimated from {share:.1%} of a batch" if share < 1 else "")
    yield from _breakdown(first, max(pace.step_seconds - sum(waits.values()), 1e-9), waits)
    for profile in later:
        yield f"\nFrom step {profile.first_step:,}, a step takes {profile.seconds / first.seconds:.1f} times as long"
        yield from _breakdown(profile, profile.seconds, {})


def _environment(examination: Examination) -> Iterator[str]:
    machine, setup = examination.machine, examination.setup
    yield wrap(f"{setup.ranks} x {machine.device}; threads a rank: {machine.threads}; cores: {machine.cores}", "  ")
    versions = ", ".join(f"{name}\N{NO-BREAK SPACE}{value}" for name, value in machine.versions.items())
    yield wrap(versions, "  ").replace("\N{NO-BREAK SPACE}", " ")
    storage = f"{machine.storage_rate / 1e6:,.0f} MB/s in scattered reads" if machine.storage_rate else "not measured"
    yield f"  The cache's storage: {storage}"


def _side_by_side(before: Examination, now: Examination) -> Iterator[str]:
    old, new = (
        facts(each)
        | {"product rate": _rate(each.machine.product_rate), "frames/s": f"{each.pace.frames_per_second:,.0f}"}
        for each in (before, now)
    )
    yield f"\n{'Side by side':18}{'saved':30}now"
    for name in new | old:
        mark = "*" if old.get(name) != new.get(name) else " "
        yield f"{mark} {name[:15]:16}{old.get(name, '-')[:28]:30}{new.get(name, '-')[:28]}"
    slower = slowdowns(before, now)
    yield "\nWhat got slower" if slower else "\nNo operation got clearly slower."
    for name, earlier, later in slower[:8]:
        yield f"  {name[:46]:48}{_seconds(earlier) if earlier else 'absent':>10} ->{_seconds(later):>10}"


def render(examination: Examination, found: Sequence[Finding], before: Examination | None = None) -> str:
    setup, limit = examination.setup, bottleneck(examination)
    lines = [wrap(f"{setup.size} {setup.family}, {setup.precision}, {setup.path}")]
    lines += [f"Bottleneck: {limit}. {_MEANINGS[limit]}", *_speed(examination), *_steps(examination)]
    lines.append("\nFindings" if found else "\nNo fault was found.")
    for number, finding in enumerate(found, 1):
        share = next((trial.share for trial in examination.trials if trial.fix == finding.fix), 1)
        on_part = f", on {share:.1%} of a batch" if share < 1 else ""
        gain = f"Measured gain: {finding.gain:.2f}x{on_part}." if finding.gain else "Not tried."
        lines.append(wrap(f"{finding.cause}. {finding.evidence}", f"  {number}. ", " " * 5))
        lines += [wrap(finding.fix, "     Fix: ", " " * 10), f"     {gain}"]
    others = [trial for trial in examination.trials if trial.fix not in [finding.fix for finding in found]]
    if others or examination.untried:
        lines.append("\nAlso tried")
    lines += [wrap(t.fix, f"  {t.gain:5.2f}x  ", " " * 10) for t in sorted(others, key=lambda trial: -trial.gain)]
    lines += [wrap(untried, "       -  ", " " * 10) for untried in examination.untried]
    lines += ["\nEnvironment", *_environment(examination), *(_side_by_side(before, examination) if before else ())]
    return "\n".join(lines)
