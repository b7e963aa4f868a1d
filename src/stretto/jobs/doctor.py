"""Running the user's real step for a short while, and saying what limits its speed."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

from stretto.doctor import measurements
from stretto.doctor.comparison import regression
from stretto.doctor.examine import Request, examine
from stretto.doctor.rules import Bottleneck, Finding, bottleneck, findings
from stretto.doctor.verdict import render
from stretto.files import StrPath
from stretto.ranks.launcher import on_ranks
from stretto.ranks.place import place_from
from stretto.setup.configure import resolve, user_sources
from stretto.setup.fine_tune import configure_fine_tuning


@dataclass(frozen=True)
class Diagnosis:
    bottleneck: Bottleneck
    frames_per_second: float
    findings: list[Finding]  # each with `cause`, `evidence`, `fix` and, if it was measured, `gain`
    text: str  # the whole verdict, for a terminal
    peak_bytes: int = 0  # of one device, in a real step of the worst batch
    estimated: tuple[str, ...] = ()  # names those of the figures above that could not be measured whole


def diagnose(
    dataset: StrPath,
    *,
    model: str | None = None,
    size: str | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    steps: int | None = None,
    epochs: int | None = None,
    minutes: float | None = None,
    batch_size: int | None = None,
    seed: int | None = None,
    precision: str | None = None,
    devices: int | None = None,
    reference: bool = False,
    init: StrPath | None = None,
    accept_unsupported: bool = False,
    save: StrPath | None = None,
    compare: StrPath | None = None,
    trace: StrPath | None = None,
    progress: bool = True,
) -> Diagnosis:
    """Say what limits the speed of `train` with the same arguments. No run is touched.

    `save` writes the measurements to a file, `compare` sets such a file beside them, and `trace` writes one step's
    profile for Perfetto.
    """
    limits = {"steps": steps, "epochs": epochs, "minutes": minutes}
    flags = {"batch_size": batch_size, "seed": seed, "precision": precision, "reference": reference or None}
    given = user_sources(config, settings, accept_unsupported, model=model, size=size, **limits, **flags)
    resolved = resolve(given) if init is None else configure_fine_tuning(Path(init), given)
    before = None if compare is None else measurements.load(Path(compare))
    request = Request(
        Path(dataset),
        resolved,
        before.probe_share if before else None,
        None if trace is None else Path(trace),
        progress,
    )
    examination = on_ranks(devices, partial(examine, request))
    if save is not None and not ((place := place_from()) and place.rank):
        measurements.save(Path(save), examination)
    found = (regression(before, examination) if before else []) + findings(examination)
    text = render(examination, found, before)
    pace = examination.pace
    return Diagnosis(
        bottleneck(examination), pace.frames_per_second, found, text, pace.peak_bytes, examination.estimated
    )
