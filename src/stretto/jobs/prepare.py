"""Checking a dataset and filling the cache."""

from collections import Counter
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from stretto.data.cache.locations import dataset_folder
from stretto.data.clips import Finding
from stretto.display import counted
from stretto.errors import InputError
from stretto.evaluation.listening import misheard
from stretto.evaluation.recogniser import language_to_score, recogniser_for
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
    listen: bool = False,
    recogniser: str | None = None,
) -> DatasetReport:
    """Read `dataset`, cache its features, and say which clips will be trained on. The arguments are as in `train`.

    With `listen`, or a `recogniser`, the clips whose words differ from their transcripts are among the doubtful.
    """
    run = resolve(user_sources(config, settings, accept_unsupported, model=model))
    checked = run.check_dataset(dataset, progress)
    checked.require_fit()
    doubtful, notes = checked.doubtful, checked.notes
    if listen or recogniser:
        if not run.recipe_type.needs.text:
            raise InputError(
                f"{dataset}: {run.family} reads no transcripts, so there are none to check. Leave out --model."
            )
        texts = [example.text for example in checked.examples]
        language = language_to_score(run.text, texts)
        found = misheard(checked, name := recogniser or recogniser_for(language), language, progress)
        doubtful = found + doubtful
        notes = [*notes, f"{name} heard other words than the transcript's in {counted(len(found), 'clip')}."]
    rates = Counter(checked.mels.facts(example.key)["rate"] for example in checked.examples)
    return DatasetReport(
        utterances=[
            Utterance(e.id, e.text, e.seconds, as_read(e.spelling, run.text), e.speaker) for e in checked.examples
        ],
        skipped=checked.skipped,
        doubtful=doubtful,
        sample_rates=dict(sorted(rates.items())),
        notes=notes,
        source=checked.metadata,
        cache=dataset_folder(checked.metadata),
    )
