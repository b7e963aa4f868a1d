"""When waiting for data, skipped steps or a drop in speed deserve a warning. The rules see only rows of metrics."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from statistics import median

from stretto.training.settings import TrainSettings

Row = Mapping[str, float]

# Rows are summed into spells of at least this length, which evens out the buckets and most of a machine's noise.
_SPELL_SECONDS, _SPELL_STEPS = 20.0, 20
_WAITING_SHARE, _WAITING_SPELLS = 0.1, 2
_USUAL_SPELLS, _FEWEST_USUAL_SPELLS, _SLOW_SPELLS = 12, 4, 6
_SLOW_SPEED = 0.6  # of the usual speed
_SKIP_STEPS = 500
# A new loss scale overflows up to 14 times on its way down, and then about once in 1,000 steps.
_SKIP_SHARE, _SKIP_SHARE_WITH_LOSS_SCALE = 0.01, 0.05
_MAX_LOADERS = 64
TO_FIND_THE_CAUSE = "\n  To find the cause:\n    "
_SUMMED = ("steps", "frames", "seconds", "data_seconds", "communication_seconds")


def _total(rows: Sequence[Row], key: str) -> float:
    return sum(row.get(key, 0) for row in rows)


def waiting_for_data(spells: Sequence[Row], loaders: int) -> str | None:
    if len(spells) < _WAITING_SPELLS or any(s["data_seconds"] < _WAITING_SHARE * s["seconds"] for s in spells):
        return None
    share = _total(spells, "data_seconds") / _total(spells, "seconds")
    enough = min(max(2 * loaders, math.ceil(1.5 * loaders / max(1 - share, 0.1))), _MAX_LOADERS)
    more = f", and resume with --set train.loaders={enough}" if enough > loaders else ""
    return f"{share:.0%} of the time goes to waiting for data. Point STRETTO_CACHE at a local disk{more}."


def skipping_steps(rows: Sequence[Row], lr: float) -> str | None:
    steps, skipped = _total(rows, "steps"), _total(rows, "skipped_steps")
    scaled = any(key.endswith("loss_scale") for key in rows[-1])
    if skipped < (_SKIP_SHARE_WITH_LOSS_SCALE if scaled else _SKIP_SHARE) * max(steps, _SKIP_STEPS):
        return None
    count = f"{skipped:,.0f} of the last {steps:,.0f} steps were skipped"
    if scaled:
        return f"{count}: fp16 keeps overflowing. Resume with --precision fp32, or --precision bf16 if the GPU has it."
    return (
        f"{count}: their gradients were not finite. If the same clips are named each time, remove them. If not,"
        f" resume with --set train.optimizer.lr={lr / 2:g}."
    )


def slowing_down(usual: Sequence[Row], recent: Sequence[Row]) -> str | None:
    """Other buckets trade steps a second against frames a second, so only a fall in both counts."""
    if len(usual) < _FEWEST_USUAL_SPELLS or len(recent) < _SLOW_SPELLS:
        return None
    rates = {key: median(spell[key] / spell["seconds"] for spell in usual) for key in ("frames", "steps")}
    if any(spell[key] / spell["seconds"] > _SLOW_SPEED * rate for spell in recent for key, rate in rates.items()):
        return None

    def growth(key: str) -> float:
        return _total(recent, key) / _total(recent, "frames") - _total(usual, key) / _total(usual, "frames")

    if growth("data_seconds") > growth("seconds") / 2:
        cause = "Loading has slowed: point STRETTO_CACHE at a local disk that nothing else keeps busy."
    elif growth("communication_seconds") > growth("seconds") / 3:  # a mean, and the slow rank does not wait
        cause = "The devices wait longer for each other: look for another program on one of them, or a busy network."
    else:
        cause = "Stop other programs on this machine, and check its temperature and free memory."
    now = _total(recent, "frames") / _total(recent, "seconds")
    return f"Training has slowed from {rates['frames']:,.0f} to {now:,.0f} frames/s. {cause}"


class Alarms:
    """Takes one command's training rows in order, and keeps the few that the rules need."""

    def __init__(self, settings: TrainSettings, doctor_command: str) -> None:
        self._settings, self._doctor = settings, TO_FIND_THE_CAUSE + doctor_command
        self._raised: set[str] = set()
        self._latest: deque[Row] = deque()
        self._latest_steps = 0.0
        self._start_phase(None)

    def _start_phase(self, phase: float | None) -> None:
        self._phase, self._warm = phase, False
        self._spell = dict.fromkeys(_SUMMED, 0.0)
        self._usual: list[Row] = []
        self._recent: deque[Row] = deque(maxlen=_SLOW_SPELLS)

    def see(self, row: Row) -> list[str]:
        """The warnings that this row brings; each kind comes once."""
        found = {}
        self._add_to_latest(row)
        if row["skipped_steps"]:
            found["skipping"] = skipping_steps(self._latest, self._settings.optimizer.lr)
        if self._ends_a_spell(row):
            waiting = waiting_for_data(list(self._recent)[-_WAITING_SPELLS:], self._settings.loaders)
            slowing = slowing_down(self._usual, self._recent)
            found |= {"waiting": waiting and waiting + self._doctor, "slowing": slowing and slowing + self._doctor}
        new = {kind: text for kind, text in found.items() if text and kind not in self._raised}
        self._raised.update(new)
        return list(new.values())

    def _add_to_latest(self, row: Row) -> None:
        self._latest.append(row)
        self._latest_steps += row["steps"]
        while self._latest_steps - self._latest[0]["steps"] >= _SKIP_STEPS:
            self._latest_steps -= self._latest.popleft()["steps"]

    def _ends_a_spell(self, row: Row) -> bool:
        if row.get("phase") != self._phase:  # a step now does other work, so earlier speeds say nothing
            self._start_phase(row.get("phase"))
        self._spell = {key: total + row.get(key, 0) for key, total in self._spell.items()}
        self._spell["seconds"] -= row.get("save_seconds", 0) + row.get("report_seconds", 0)
        if self._spell["seconds"] < _SPELL_SECONDS or self._spell["steps"] < _SPELL_STEPS:
            return False
        spell, self._spell = self._spell, dict.fromkeys(_SUMMED, 0.0)
        if not self._warm:  # the first holds cold caches, compiling and graph captures
            self._warm = True
            return False
        if len(self._recent) == _SLOW_SPELLS and len(self._usual) < _USUAL_SPELLS:
            self._usual.append(self._recent[0])
        self._recent.append(spell)
        return True
