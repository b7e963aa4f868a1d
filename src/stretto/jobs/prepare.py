"""Checking a dataset and filling the cache."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stretto.data.cache.locations import dataset_folder
from stretto.data.clips import Finding
from stretto.files import StrPath
from stretto.setup.configure import resolve, user_sources
from stretto.text.symbols import as_read


@dataclass(frozen=True)
class Utterance:
    id: str
    text: str  # as read
    seconds: float  # after trimming
    symbols: str = ""  # what the model is given
    speaker: str = ""


@dataclass(frozen=True)
class DatasetReport:
    utterances: list[Utterance]
    skipped: list[Finding]  # each with `id` and `reason`
    doubtful: list[Finding]  # of the utterances: clipped, very quiet, long, at an odd pace, copies
    sample_rates: dict[int, int]  # how many utterances were recorded at each
    notes: list[str]  # how the dataset was read, and what was changed
    source: Path  # the metadata file that was read, or else the folder
    cache: Path  # this dataset's folder in the cache


def prepare(
    dataset: StrPath,
    *,
    model: str | None = None,
    config: StrPath | None = None,
    settings: Mapping[str, Any] | None = None,
    accept_unsupported: bool = False,
    progress: bool = True,
) -> DatasetReport:
    """Read `dataset`, cache its features, and say which clips will be trained on. The arguments are as in `train`."""
    run = resolve(user_sources(config, settings, accept_unsupported, model=model))
    checked = run.check_dataset(dataset, progress)
    checked.require_fit()
    rates = Counter(checked.mels.facts(example.key)["rate"] for example in checked.examples)
    return DatasetReport(
        utterances=[
            Utterance(e.id, e.text, e.seconds, as_read(e.spelling, run.text), e.speaker) for e in checked.examples
        ],
        skipped=checked.skipped,
        doubtful=checked.doubtful,
        sample_rates=dict(sorted(rates.items())),
        notes=checked.notes,
        source=checked.metadata,
        cache=dataset_folder(checked.metadata),
    )
