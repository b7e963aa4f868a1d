"""A corpus with its features cached, its text spelt in symbols, and its unusable clips set aside."""

import math
from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from statistics import median

from stretto.audio.settings import AudioSettings
from stretto.data import checks, transcripts
from stretto.data.cache.extraction import extract_features
from stretto.data.cache.locations import dataset_folder, digest
from stretto.data.cache.spelling import Spelt, spell
from stretto.data.cache.store import ArrayStore
from stretto.data.cache.tracks import cached_tracks
from stretto.data.clips import Corpus, Example, Finding
from stretto.data.readers.corpus import read_corpus
from stretto.data.settings import ALL_SPEAKERS, DataSettings
from stretto.display import counted, listing, printable
from stretto.errors import InputError
from stretto.events import Log
from stretto.text.languages import with_language
from stretto.text.settings import TextSettings
from stretto.text.symbols import token_count

__all__ = ["Dataset", "Example", "Needs", "check_dataset", "log_summary"]

log = Log(__name__)

_NAMES_IN_A_REFUSAL = 30
_LONG_SECONDS, _OUTLIER_RATIO = 30.0, 3.0


@dataclass(frozen=True)
class Needs:
    """What a model trains on, besides mels."""

    text: bool = True
    waveforms: bool = False
    tracks: bool = False  # of pitch and spectral envelope, which are found in the waveforms


@dataclass(frozen=True)
class Dataset:
    metadata: Path
    examples: list[Example]
    skipped: list[Finding]
    audio: AudioSettings
    mels: ArrayStore
    waveforms: ArrayStore | None
    doubtful: list[Finding] = field(default_factory=list)  # of the examples; one may appear several times
    notes: list[str] = field(default_factory=list)  # how the dataset was read, and what was changed
    tracks: ArrayStore | None = None
    language: str = ""  # text.language, or else what the transcripts of a voice on characters look like
    unfit: str = ""  # why no new voice may be trained on it; one that was may resume
    speakers: tuple[str, ...] = ()  # of the examples, if they are kept apart

    def require_fit(self) -> None:
        if self.unfit:
            raise InputError(f"{self.metadata}: {self.unfit}")

    def split(self, settings: DataSettings) -> tuple[list[Example], list[Example]]:
        """Training and validation clips. The choice follows the audio alone, so seeds and line order leave it be."""
        ranked = sorted(self.examples, key=lambda example: (example.key, example.spelling))
        # Validation would be the first to run out of memory on an outlier.
        longest = max(_LONG_SECONDS, _OUTLIER_RATIO * median(example.seconds for example in ranked))
        longest = math.inf if settings.hold_out_long_clips else longest
        groups = defaultdict[str, list[int]](list)
        for place, example in enumerate(ranked):
            groups[example.speaker if self.speakers else ""].append(place)
        turns: list[tuple[int, str, int]] = []
        for name, places in groups.items():
            count = _held_out_of(len(places), settings.validation_fraction)
            chosen = [place for place in places if ranked[place].seconds <= longest][:count]
            turns += [(turn, name, place) for turn, place in enumerate(chosen)]
        turns.sort()  # the speakers take turns, so that each has a clip before any has two
        held_out = dict.fromkeys(place for *_, place in turns[: max(settings.validation_max_clips, len(groups))])
        return [each for place, each in enumerate(ranked) if place not in held_out], [ranked[i] for i in held_out]

    def fingerprint(self) -> str:
        lines = (f"{e.key} {e.spelling}" + (f" {e.speaker}" if self.speakers else "") for e in self.examples)
        return digest("\n".join(sorted(lines)).encode())


def _held_out_of(clips: int, fraction: float) -> int:
    return min(max(round(clips * fraction), fraction > 0), clips - 1)


def _lines(findings: Sequence[Finding]) -> list[str]:
    return [f"{finding.id}: {finding.reason}" for finding in findings]


def _require_enough(dataset: Dataset, deliberate: int) -> None:
    """Clips that the user's own filters skip, or that only repeat another, are not lost."""
    kept, lost = len(dataset.examples), len(dataset.skipped) - deliberate
    if not kept or lost > kept + deliberate:
        remedy = "Mend these or remove their lines" if lost else "Loosen the filters"
        raise InputError(
            f"{dataset.metadata}: only {kept:,} of {kept + len(dataset.skipped):,} clips are usable. {remedy}:"
            + listing(_lines(dataset.skipped), _NAMES_IN_A_REFUSAL)
        )


def read_clips(source: Path, data: DataSettings, needs_text: bool) -> Corpus:
    """Where speakers are kept apart, a dataset that names nobody is one speaker's, who gets the name of its folder."""
    everyone = {"speaker": ALL_SPEAKERS} if data.speakers and not data.speaker else {}
    corpus = read_corpus(source, data.model_copy(update=everyone), needs_text=needs_text)
    if not data.speakers:
        return corpus
    if not any(clip.speaker for clip in corpus.clips):
        name = printable((source if source.is_dir() else source.parent).resolve().name)
        corpus.clips = [replace(clip, speaker=name) for clip in corpus.clips]
    corpus.skipped += [Finding(clip.id, "it has no speaker's name") for clip in corpus.clips if not clip.speaker]
    corpus.clips = [clip for clip in corpus.clips if clip.speaker]
    return corpus


def _speakers_note(examples: Sequence[Example]) -> str:
    seconds = Counter[str]()
    for example in examples:
        seconds[example.speaker] += round(example.seconds)
    lines = [f"{name!r} ({total / 60:.1f} minutes)" for name, total in seconds.most_common()]
    return f"{counted(len(lines), 'speaker')}:{listing(lines)}"


def check_dataset(
    source: Path,
    audio: AudioSettings,
    text: TextSettings,
    data: DataSettings,
    needs: Needs,
    frames_needed: Callable[[int], int],
) -> Dataset:
    """`frames_needed` gives the shortest clip that the model can align a number of tokens to."""
    corpus = read_clips(source, data, needs.text)
    folder = dataset_folder(corpus.metadata)
    texts, paths = [clip.text for clip in corpus.clips], [clip.source for clip in corpus.clips]
    spelt, unfit = Spelt(text, [""] * len(texts), [None] * len(texts), Counter()), ""
    if needs.text:
        spelt = spell(texts, folder, with_language(text, texts))
        unfit = transcripts.refusal(corpus.clips, spelt)
    if unfit and text.reading != "v1":  # only with that reading can a run have started before the check
        raise InputError(f"{corpus.metadata}: {unfit}")
    features = extract_features(folder, paths, audio, needs.waveforms)
    dataset = Dataset(corpus.metadata, [], corpus.skipped, audio, features.mels, features.waveforms)
    dataset = replace(dataset, language=spelt.settings.language, unfit=unfit)
    facts, deliberate = [], corpus.repeats
    for clip, path, spelling, misfit in zip(corpus.clips, paths, spelt.symbols, spelt.misfits, strict=True):
        if path in features.failures:
            dataset.skipped.append(Finding(clip.id, features.failures[path]))
            continue
        key = features.keys[path]
        fact = features.mels.facts(key)
        seconds = fact["samples"] / audio.sample_rate
        frames = features.mels.rows(key)
        example = Example(clip.id, clip.path, clip.text, spelling, key, frames, seconds, clip.speaker, clip.part)
        reason = checks.filtered(example, data, needs.text)
        deliberate += bool(reason)
        if misfit and misfit.misread and not reason:
            if text.reading == "v2":
                reason = f"its text {misfit}"
            else:  # an older voice keeps its clips, and an imported one its toolkit's
                dataset.doubtful.append(Finding(clip.id, f"its text {misfit}"))
        if needs.text and not reason:
            reason = checks.mismatch(example, frames_needed(token_count(spelling, text)))
        if reason:
            dataset.skipped.append(Finding(clip.id, reason))
        else:
            dataset.examples.append(example)
            facts.append(fact)
    _require_enough(dataset, deliberate)
    dataset = replace(dataset, unfit=unfit or checks.unsplit(dataset.examples, data, needs.text))
    if data.speakers:
        dataset = replace(dataset, speakers=tuple(sorted({example.speaker for example in dataset.examples})))
        dataset.notes.append(_speakers_note(dataset.examples))

    kept = {example.id for example in dataset.examples}
    dataset.doubtful.extend(finding for finding in corpus.doubtful if finding.id in kept)
    dataset.doubtful.extend(checks.doubts(dataset.examples, facts))
    dataset.notes.extend(corpus.notes + checks.audio_notes(facts, audio.sample_rate))
    dataset.notes.extend(transcripts.text_notes(corpus.clips, spelt, text) if needs.text else [])
    if needs.tracks and features.waveforms is not None:
        keys = dict.fromkeys(example.key for example in dataset.examples)
        return replace(dataset, tracks=cached_tracks(folder, keys, features.waveforms, audio))
    return dataset


def log_summary(dataset: Dataset) -> None:
    minutes = sum(example.seconds for example in dataset.examples) / 60
    log.info("%s: %s, %.1f minutes.", printable(str(dataset.metadata)), counted(len(dataset.examples), "clip"), minutes)
    for note in dataset.notes:
        log.info("%s", note)
    if dataset.skipped:
        skipped = _lines(dataset.skipped)
        log.warning("Skipped %s ('stretto prepare' lists all):%s", counted(len(skipped), "clip"), listing(skipped))
    if dataset.doubtful:
        # A long clip may exhaust the memory, so its name must not be among those left off.
        doubtful = _lines(sorted(dataset.doubtful, key=lambda finding: not finding.reason.startswith("long")))
        log.warning("Kept, but doubtful ('stretto prepare' lists all):%s", listing(doubtful))
