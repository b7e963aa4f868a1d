"""What a split kept, and what it left out."""

from dataclasses import dataclass, field
from pathlib import Path

from stretto.data.clips import Finding


@dataclass(frozen=True)
class SplitClip:
    id: str
    text: str
    recording: Path
    start: float  # seconds
    end: float


@dataclass(frozen=True)
class LeftOutSound:
    recording: Path
    start: float
    end: float
    heard: str
    reason: str


@dataclass(frozen=True)
class LeftOutText:
    line: int  # where it begins; in subtitles, the cue's number
    text: str
    reason: str


@dataclass(frozen=True)
class SplitReport:
    dataset: Path
    language: str
    recogniser: str
    model_made: bool  # the transcripts are the recogniser's, and nobody has checked them
    seconds: float  # of the recordings
    clips: list[SplitClip] = field(default_factory=list)
    doubtful: list[Finding] = field(default_factory=list)  # of the clips; one may appear several times
    left_out_text: list[LeftOutText] = field(default_factory=list)
    left_out_audio: list[LeftOutSound] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    clips_in_dataset: int = 0  # with those of other recordings
    stopped: bool = False  # then the dataset is as it was, and what was heard is cached
