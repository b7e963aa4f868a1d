"""What a run's folder remembers besides its settings and checkpoints."""

from pathlib import Path

from pydantic import BaseModel

from stretto.errors import InputError
from stretto.files import write_text
from stretto.sealed import seal, unseal


class RunRecord(BaseModel):
    init: str = ""  # the run or voice file that this one is fine-tuned from
    begun_by: str = ""  # the version of Stretto that took its first step
    teacher: str = ""  # the voice whose mels it trains on
    saved: int = 0  # the step of the last checkpoint that was written
    reported: int = 0  # the step at which a command last ended with its report


def read_record(path: Path) -> RunRecord | None:
    if not path.exists():
        return None
    try:
        return RunRecord.model_validate(unseal(path.read_bytes()))
    except (OSError, ValueError):
        raise InputError(
            f"{path}: is damaged or cannot be read. Delete it, and give --init again if this is a fine-tune that has"
            " no checkpoint yet."
        ) from None


def write_record(path: Path, record: RunRecord) -> None:
    write_text(path, seal(record.model_dump()))
