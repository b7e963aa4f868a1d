"""Choosing the pauses to cut in: the cheapest way to group one recording's phrases into clips."""

import math
from collections.abc import Sequence
from typing import NamedTuple

from stretto.recognition.words import CLAUSE, NO_BREAK, SENTENCE

SHORTEST_CLIP, LONGEST_CLIP = 1.0, 15.0
_MARGINS = (0.1, 0.15)  # seconds of pause, before and after. Soft sounds lie in them.
_LONGEST_MARGIN = 0.4
LONGEST_PHRASE = LONGEST_CLIP - sum(_MARGINS)
_LONGEST_PAUSE_INSIDE = 2.0
_SURE_PAUSE = 0.2
_COST_OF_A_BREAK = {SENTENCE: -2.0, CLAUSE: 0.5, NO_BREAK: 2.0}
_COST_OF_A_LOST_SECOND = 10.0


class Unit(NamedTuple):
    """What the choice needs to know of a phrase."""

    start: float
    end: float
    usable: bool
    follows: bool  # its text goes on from that of the one before
    break_after: int
    unsure_start: bool


class Cut(NamedTuple):
    first: int  # phrases
    last: int  # one past
    start: float  # seconds
    end: float
    unsure: bool  # an end may be inside a word, or on the wrong side of one


def _pause_before(units: Sequence[Unit], at: int) -> float:
    return units[at].start - units[at - 1].end if 0 < at < len(units) else math.inf


def _is_unsure(units: Sequence[Unit], at: int) -> bool:
    if not 0 < at < len(units):
        return False
    pause, marked = _pause_before(units, at), units[at - 1].usable and units[at - 1].break_after != NO_BREAK
    return not marked and (pause < _SURE_PAUSE or units[at].unsure_start)


def _cost_of_cutting(units: Sequence[Unit], at: int) -> float:
    """Half is paid by the clip on each side."""
    if not 0 < at < len(units):
        return 0.0
    if not (pause := _pause_before(units, at)):
        return math.inf
    brevity = 3.0 if pause < _SURE_PAUSE else 1.0 if pause < 0.3 else 0.0 if pause < 0.6 else -1.0
    doubt = 6.0 if _is_unsure(units, at) else 3.0 if units[at].unsure_start else 0.0
    return (_COST_OF_A_BREAK[units[at - 1].break_after] + brevity + doubt) / 2


def _span(units: Sequence[Unit], first: int, last: int, length: float) -> tuple[float, float]:
    """A short clip takes more of the pauses."""
    start, end = units[first].start, units[last - 1].end
    rooms = min(_pause_before(units, first) / 2, start), min(_pause_before(units, last) / 2, length - end)
    before, after = map(min, _MARGINS, rooms)
    after = min(max(after, SHORTEST_CLIP - (end - start) - before), rooms[1], _LONGEST_MARGIN)
    before = min(max(before, SHORTEST_CLIP - (end - start) - after), rooms[0], _LONGEST_MARGIN)
    return start - before, end + after


def choose_cuts(units: Sequence[Unit], length: float) -> list[Cut]:
    """`length` is the recording's, in seconds."""
    costs, firsts = [0.0], list[int | None]([None])  # for the first n phrases; where the clip that ends them begins
    for last, unit in enumerate(units, 1):
        costs.append(costs[-1] + (_COST_OF_A_LOST_SECOND * (1 + unit.end - unit.start) if unit.usable else 0))
        firsts.append(None)
        inside = 0.0
        for first in reversed(range(last)):
            start, end = _span(units, first, last, length)
            if not units[first].usable or end - start > LONGEST_CLIP:
                break
            if (seconds := end - start) >= SHORTEST_CLIP - 1e-6:
                ends = _cost_of_cutting(units, first) + _cost_of_cutting(units, last)
                cost = costs[first] + ends + inside + 4 * max(2 - seconds, 0) + 0.7 * max(seconds - 9, 0)
                if cost < costs[last]:
                    costs[last], firsts[last] = cost, first
            if not units[first].follows or (pause := _pause_before(units, first)) > _LONGEST_PAUSE_INSIDE:
                break
            inside += 12 * max(pause - 0.7, 0)
    cuts, last = [], len(units)
    while last:
        if (begins := firsts[last]) is not None:
            unsure = _is_unsure(units, begins) or _is_unsure(units, last)
            cuts.append(Cut(begins, last, *_span(units, begins, last, length), unsure))
        last = last - 1 if begins is None else begins
    return cuts[::-1]
