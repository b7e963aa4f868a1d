"""A run's record: `metrics.jsonl` and TensorBoard."""

import math
import struct
from collections.abc import Mapping
from functools import cached_property
from typing import TYPE_CHECKING, Any, Self

from stretto.files import writing
from stretto.runs.folder import RunFolder
from stretto.runs.json_lines import JsonLines

if TYPE_CHECKING:
    from torch.utils.tensorboard import SummaryWriter


class MetricsLog:
    """Opening the log drops what was recorded after `steps_done`."""

    def __init__(self, run: RunFolder, steps_done: int) -> None:
        self._run, self._first_step, self._rows = run, steps_done + 1, JsonLines(run.metrics)
        self._rows.rewind(steps_done)

    @cached_property
    def _board(self) -> "SummaryWriter":
        from torch.utils.tensorboard import SummaryWriter  # slow to import, and not needed for the first step

        return SummaryWriter(str(self._run.tensorboard), purge_step=self._first_step, flush_secs=30)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if "_board" in vars(self):
            self._board.close()

    def row(self, step: int, values: Mapping[str, float]) -> None:
        # JSON has no NaN.
        self._rows.append({"step": step} | {name: v if math.isfinite(v) else None for name, v in values.items()})
        with writing(self._run.tensorboard):
            for name, value in values.items():
                tag = name.replace("_", "/", 1) if name.startswith("validation_") else f"train/{name}"
                self._board.add_scalar(tag, value, step)

    def sync(self) -> None:
        """Before a save: after a power cut, a checkpoint must not be ahead of the log."""
        self._rows.sync()

    def picture(self, tag: str, step: int, png: bytes) -> None:
        width, height = struct.unpack(">II", png[16:24])
        self._encoded(tag, step, image={"width": width, "height": height, "encoded_image_string": png})

    def sound(self, tag: str, step: int, wav: bytes) -> None:
        self._encoded(tag, step, audio={"content_type": "audio/wav", "encoded_audio_string": wav})

    def _encoded(self, tag: str, step: int, **content: Any) -> None:
        """The writer's own methods would encode it a second time."""
        from tensorboard.compat.proto.summary_pb2 import Summary

        writer = self._board.file_writer
        assert writer is not None  # until it is closed
        writer.add_summary(Summary(value=[Summary.Value(tag=tag, **content)]), step)
