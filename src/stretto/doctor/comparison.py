"""What got slower between two examinations."""

from typing import NamedTuple

from stretto.doctor.measurements import Examination, Profile
from stretto.doctor.rules import Finding

_CLEARLY_SLOWER = 1.5
_NOTICEABLE_SHARE = 0.05  # of the earlier step
_SLOWER_OVERALL = 1.25


class Slowdown(NamedTuple):
    name: str
    before: float  # seconds, scaled to the same number of frames
    now: float


def _timed(profile: Profile, frames: int) -> dict[str, float]:
    spent = profile.operations | {f"module {name}": sum(seconds) for name, seconds in profile.modules.items()}
    spent |= {f"convolution {each.name}": each.seconds for each in profile.convolutions}
    return {name: seconds * frames / max(profile.frames, 1) for name, seconds in spent.items()}


def slowdowns(before: Examination, now: Examination) -> list[Slowdown]:
    """The most time lost comes first. An operation that is new counts as slower."""
    old, new = list(zip(before.profiles, now.profiles, strict=False))[-1]
    earlier = _timed(old, new.frames)
    least = _NOTICEABLE_SHARE * sum(old.stages.values()) * new.frames / max(old.frames, 1)
    found = [Slowdown(name, earlier.get(name, 0), seconds) for name, seconds in _timed(new, new.frames).items()]
    slower = [each for each in found if each.now >= _CLEARLY_SLOWER * each.before and each.now - each.before >= least]
    return sorted(slower, key=lambda each: each.before - each.now)


def facts(examination: Examination) -> dict[str, str]:
    machine, setup = examination.machine, examination.setup
    return {
        "device": machine.device,
        "ranks x threads": f"{setup.ranks} x {machine.threads}",
        **machine.versions,
        "model": f"{setup.size} {setup.family}",
        "path": setup.path.removesuffix(" path"),
        "precision": setup.precision,
        "clips a step": f"{setup.clips:.0f}",
    }


def regression(before: Examination, now: Examination) -> list[Finding]:
    ratio = before.pace.frames_per_second / now.pace.frames_per_second
    if ratio < _SLOWER_OVERALL or facts(before)["model"] != facts(now)["model"]:
        return []
    worst = ", ".join(each.name for each in slowdowns(before, now)[:3])
    evidence = f"{ratio:.1f} times as slow." + (f" Most time was lost in {worst}." if worst else "")
    changed = [f"{name} {value}" for name, value in facts(before).items() if facts(now).get(name) != value]
    fix = (
        f"Go back to {', '.join(changed)}" if changed else "The versions are the same: look for other programs running"
    )
    return [Finding("Slower than the saved examination", evidence, fix)]
