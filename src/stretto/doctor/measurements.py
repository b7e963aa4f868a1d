"""What the doctor measures. The rules see nothing else, so they can be tested on saved examinations."""

import json
from pathlib import Path
from typing import Literal

from pydantic import BaseModel, ConfigDict, NonNegativeFloat, PositiveFloat, ValidationError

from stretto.errors import InputError
from stretto.files import read_text, write_text

FORMAT_VERSION = 1
_MAX_BYTES = 10_000_000

Change = Literal["precision", "path", "batch", "loaders", "devices", "exchange", "threads", "r", "masking"]


class Record(BaseModel):
    model_config = ConfigDict(frozen=True, allow_inf_nan=False)


class Machine(Record):
    device: str
    gpu: bool
    visible_gpus: int
    native_half: list[str]
    cores: int  # that this process may use
    threads: int  # of each rank
    ranks_here: int  # that share those cores
    versions: dict[str, str]
    product_rate: PositiveFloat  # FLOP/s of a large matrix product, in the model's precision if the device has it
    copy_rate: PositiveFloat  # bytes/s through the device's memory
    storage_rate: PositiveFloat | None  # bytes/s of scattered reads in the cache's folder, where that can be measured
    contested_cores: NonNegativeFloat | None = None  # that other programs took from ours meanwhile, on average


class Setup(Record):
    family: str
    size: str
    path: str
    precisions: dict[str, str]
    ranks: int
    clips: float  # in a step, over all ranks
    padding: float
    epoch_frames: int

    @property
    def precision(self) -> str:
        return " and ".join(dict.fromkeys(self.precisions.values()))


class Pace(Record):
    """Real steps, as the loop takes them."""

    steps: int  # 0 if a step is too slow to time whole, so that this is scaled up from part of a batch
    frames_per_second: PositiveFloat
    step_seconds: PositiveFloat
    stages_by_rank: list[dict[str, NonNegativeFloat]]  # seconds a step
    peak_bytes: int  # of one rank
    peak_estimated: bool = False  # a lower bound, since the worst batch was too slow or too large to run

    def stage(self, name: str) -> float:
        return sum(stages.get(name, 0) for stages in self.stages_by_rank) / len(self.stages_by_rank)

    def share(self, name: str) -> float:
        return self.stage(name) / self.step_seconds


class Convolution(Record):
    name: str
    seconds: float
    calls: int
    flops: float
    traffic: float  # bytes


class Profile(Record):
    """One phase's step on the probe: a typical batch, cut down if a whole one takes long."""

    first_step: int
    seconds: PositiveFloat  # of a whole batch's step, without the profiler
    frames: int  # in the probe, padding included
    stages: dict[str, float]  # seconds under the profiler; on a GPU, of its kernels alone
    modules: dict[str, tuple[float, float]]  # forward and backward
    operations: dict[str, float]
    convolutions: list[Convolution]
    launches: int
    flops: float


class Trial(Record):
    change: Change
    fix: str  # as on a command line
    gain: PositiveFloat  # frames/s with it, over frames/s without
    factor: float = 1  # by which it multiplies the batch or the devices
    share: PositiveFloat = 1  # of a whole batch, on which it was timed


class Examination(Record):
    format_version: int = FORMAT_VERSION
    machine: Machine
    setup: Setup
    pace: Pace
    probe_share: PositiveFloat  # of a whole batch
    transfer_seconds: float
    profiles: list[Profile]  # the first phase, and the last if it trains more networks
    run_seconds: float  # to the end of a new run
    trials: list[Trial]
    untried: list[str]  # each with its reason

    @property
    def estimated(self) -> tuple[str, ...]:
        """Which of the headline figures were not measured."""
        flags = {"frames_per_second": not self.pace.steps, "peak_bytes": self.pace.peak_estimated}
        return tuple(name for name, flag in flags.items() if flag)


def save(path: Path, examination: Examination) -> None:
    write_text(path, examination.model_dump_json(indent=1) + "\n")


def load(path: Path) -> Examination:
    remedy = "Give a file that 'stretto doctor --save' wrote"
    if path.is_file() and path.stat().st_size > _MAX_BYTES:
        raise InputError(f"{path}: is too large for an examination. {remedy}.")
    try:
        fields = json.loads(read_text(path))
        if isinstance(fields, dict) and fields.get("format_version", FORMAT_VERSION) != FORMAT_VERSION:
            raise InputError(f"{path}: has format {fields['format_version']!r}, from a newer Stretto. Upgrade Stretto.")
        examination = Examination.model_validate(fields)
    except ValidationError as error:
        problem = error.errors()[0]
        raise InputError(f"{path}: {'.'.join(map(str, problem['loc']))}: {problem['msg']}. {remedy}.") from None
    except (ValueError, RecursionError) as error:
        raise InputError(f"{path}: not valid JSON ({error}). {remedy}.") from None
    if not (examination.profiles and examination.pace.stages_by_rank):
        raise InputError(f"{path}: holds no measurements. {remedy}.")
    return examination
