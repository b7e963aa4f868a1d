"""What the loop needs to know of a model family."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from typing import Any, ClassVar, NamedTuple

import torch
from torch import Tensor, nn

from stretto.audio.settings import AudioSettings
from stretto.data.batches import Batch, BatchSource, Lengths
from stretto.data.dataset import Needs
from stretto.model import Model
from stretto.ops.common.lanes import ONE_LANE, Lanes
from stretto.ops.common.tuned import Tunable, TunedModule, set_kernels, set_tuned
from stretto.runs.checkpoints import Checkpoint, weights_prefix
from stretto.text.symbols import Vocabulary
from stretto.training.schedule import Position
from stretto.training.settings import OptimizerSettings, TrainSettings

Terms = dict[str, Tensor]
Branch = Callable[[], Terms]


class Freedom(NamedTuple):
    """How readily a parameter leaves its anchor, as factors on the learning rate and on the weight decay."""

    rate: float = 1.0
    pull: float = 1.0


@dataclass
class Part:
    """A module with an optimiser of its own. The part named "model" is the one that a voice loads."""

    module: nn.Module
    optimizer: OptimizerSettings
    makes_audio: bool = False  # then bf16's 8 bits are too few
    precision: torch.dtype = torch.float32
    freedom: Callable[[str], Freedom] | None = None  # by a parameter's name; it counts only if anchored

    def autocast(self) -> AbstractContextManager[object]:
        """For calls of the module. Losses are computed outside it, from `widened` outputs."""
        if self.precision == torch.float32:
            return nullcontext()
        # The cache would serve a discriminator's old weights after its update in mid-step.
        return torch.autocast(next(self.module.parameters()).device.type, self.precision, cache_enabled=False)


@dataclass(frozen=True)
class Milestone:
    """What a model must learn before it is of any use. It is reached once each measure is at its mark."""

    subject: str  # these two make a sentence: "Attention" has "aligned"
    verb: str
    marks: Mapping[str, float]

    def key(self, measure: str) -> str:
        return f"{self.subject.lower()}_{measure}"

    def lacking(self, figures: Mapping[str, float]) -> list[str]:
        return [f"{name} {figures[name]:.2f} of {mark}" for name, mark in self.marks.items() if figures[name] < mark]


class Recipe(ABC):
    train_settings: ClassVar[type[TrainSettings]] = TrainSettings
    # For each size, the dotted settings that differ from the classes' defaults. A run takes "base", or the first.
    sizes: ClassVar[Mapping[str, Mapping[str, Any]]] = {"base": {"train.steps": 10_000}}
    needs: ClassVar[Needs] = Needs()
    milestone: ClassVar[Milestone | None] = None
    suits_its_data: ClassVar[bool] = False  # then a new run's size, time and phonemes follow from the dataset

    model: Model  # the module of the part named "model"
    parts: dict[str, Part]
    segment_frames = 0  # if not 0, batches hold random cuts of this length instead of whole clips
    waveform_frames = 0  # if not 0, clips are whole, but their waveforms are random cuts of this length

    @abstractmethod
    def __init__(self, model: Any, train: Any, audio: AudioSettings, vocabulary: Vocabulary) -> None: ...

    @classmethod
    def fine_tuning(cls, model: Any, train: Any, checkpoint: Checkpoint, given: Collection[str]) -> dict[str, Any]:
        """The dotted settings that let a new run go on from the phase that a checkpoint with these settings reached.

        `given` names the settings that the user chose.
        """
        return {}

    def initialise(self, source: BatchSource) -> None:  # noqa: B027
        """Set what depends on the data, before a new run's first step."""

    def use_tuned_paths(self, tuned: bool, kernels: bool = False) -> None:
        """Switch every module that the recipe holds, losses included."""
        for held in (*(part.module for part in self.parts.values()), *vars(self).values()):
            if isinstance(held, nn.Module):
                set_tuned(held, tuned)
                set_kernels(held, kernels)

    def weights(self) -> dict[str, Tensor]:
        """Of all parts, by their names in a checkpoint."""
        states = (part.module.state_dict(prefix=weights_prefix(name)) for name, part in self.parts.items())
        return {name: tensor for state in states for name, tensor in state.items()}

    def tunables(self, clips: int) -> dict[str, list[Tunable]]:
        """Each part's operations that have several implementations, as they would run on this many clips."""
        return {}

    def kernel_tunables(self, clips: int) -> list[tuple[str, Tunable]]:
        """Those that matter only on a path with kernels, each with its part's name."""
        modules = [(name, module) for name, part in self.parts.items() for module in part.module.modules()]
        return [(name, each) for name, m in modules if isinstance(m, TunedModule) for each in m.kernel_tunables(clips)]

    def phase(self, position: Position) -> int:
        """A number for everything but the batch's shape that changes which operations a step runs."""
        return 0

    @abstractmethod
    def losses(self, batch: Batch, phase: Any) -> Iterator[tuple[str, Terms]]:
        """Yield a part's name and its weighted loss terms; the loop updates that part on their sum, then resumes.

        On a GPU this must not read values back to the host, nor branch on anything but the phase and shapes.
        """

    def counts(self, lengths: Lengths, phase: Any) -> dict[str, int]:
        """How many things each term is a mean over; "" stands for the terms not named.

        Ranks and accumulated batches are weighted by these, so that together they equal one joined batch.
        """
        return {"": int(lengths.frames.sum())}

    def first_and_last_phases(self) -> list[Position]:
        """A position in each, or one if they are the same."""
        first, last = Position(0), Position(2**62, 1 - 1e-9)
        return [first] if self.phase(first) == self.phase(last) else [first, last]

    def score(self, losses: Mapping[str, float]) -> float:
        """From the validation losses, the figure whose lowest value marks the best checkpoint."""
        return losses["loss"]

    def measures(self, batch: Batch, phase: Any) -> dict[str, float]:
        """On a few held-out clips, the figures that the `milestone` has marks for."""
        return {}

    def overdue(self, figures: Mapping[str, float], step: int, run_fraction: float, phase: Any) -> list[str]:
        """What the user can try, if the milestone should have been reached by this step."""
        return []

    def pictures(self, batch: Batch, phase: Any) -> dict[str, Tensor]:
        """Named (time, height) arrays that show how the batch's first clip is coming along."""
        return {}


class BranchedRecipe(Recipe):
    """Its terms come from functions that a CPU can run at once, in two lanes, backward passes included."""

    @abstractmethod
    def branches(self, batch: Batch, phase: Any, lanes: Lanes) -> Iterator[tuple[str, list[Branch]]]:
        """As `losses`. A part's branches draw no random numbers, and share no operation that needs a gradient."""

    def losses(self, batch: Batch, phase: Any) -> Iterator[tuple[str, Terms]]:
        for part, branches in self.branches(batch, phase, ONE_LANE):
            yield part, {name: term for branch in branches for name, term in branch().items()}
