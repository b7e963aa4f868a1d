"""`stretto prepare`."""

import json
import statistics
from collections import Counter
from collections.abc import Iterator, Sequence
from typing import Annotated, Any

import typer

import stretto
from stretto.cli.options import Assignments, Dataset, Json, parse_assignments, with_run_options
from stretto.cli.reports import findings, show, wrapped
from stretto.display import counted, printable

_EXAMPLES = 3
_SPEAKERS = 12


def _range(values: Sequence[float], form: str, unit: str) -> str:
    return f"{min(values):{form}} to {max(values):{form}} {unit}, median {statistics.median(values):{form}}"


def _figures(report: "stretto.DatasetReport") -> dict[str, str]:
    seconds = [utterance.seconds for utterance in report.utterances]
    transcribed = [utterance for utterance in report.utterances if utterance.text]
    doubtful = len({finding.id for finding in report.doubtful})
    figures = {
        "Dataset": str(report.source),
        "Clips": f"{len(seconds):,} kept ({doubtful:,} doubtful), {len(report.skipped):,} skipped",
        "Audio": f"{sum(seconds) / 3600:.2f} hours ({sum(seconds) / 60:,.1f} minutes) after trimming",
        "Rates": ", ".join(f"{rate} Hz ({counted(count, 'clip')})" for rate, count in report.sample_rates.items()),
        "Lengths": _range(seconds, ".1f", "s"),
    }
    if len(speakers := Counter(utterance.speaker for utterance in report.utterances if utterance.speaker)) > 1:
        figures["Speakers"] = ", ".join(f"{name} ({count:,})" for name, count in speakers.most_common(_SPEAKERS))
        figures["Speakers"] += f", and {len(speakers) - _SPEAKERS:,} more" if len(speakers) > _SPEAKERS else ""
    if transcribed:
        figures["Texts"] = _range([len(utterance.text) for utterance in transcribed], ".0f", "characters")
        figures["Pace"] = _range([len(u.text) / u.seconds for u in transcribed], ".1f", "characters a second")
    return figures | {"Cache": str(report.cache)}


def _lines(report: "stretto.DatasetReport") -> Iterator[str]:
    # The figures come last, where a long list cannot scroll them away.
    yield from findings("Skipped:", report.skipped)
    yield from findings("Kept, but doubtful:", report.doubtful)
    if examples := [utterance for utterance in report.utterances if utterance.symbols]:
        yield "\nRead as ('--json' has all):"
    for utterance in examples[:: -(-len(examples) // _EXAMPLES) or 1]:
        yield wrapped(f"  {printable(utterance.id)}: ", utterance.text, 6)
        yield wrapped(" " * 6, utterance.symbols, 6)
    if report.notes:
        yield ""
    yield from (wrapped("", note, 2) for note in report.notes)
    if report.advice:
        yield "\nAdvice:"
    yield from (wrapped("  - ", sentence, 4) for sentence in report.advice)
    yield ""
    for name, value in _figures(report).items():
        yield f"{name:9}{printable(value)}" if name in ("Dataset", "Cache") else wrapped(f"{name:9}", value, 9)


@with_run_options("model", "language", "config", "speakers", "accept_unsupported")
def prepare(
    dataset: Dataset,
    assignments: Assignments = None,
    as_json: Json = False,
    listen: Annotated[bool, typer.Option("--listen", help="Name clips whose words differ from the text.")] = False,
    recogniser: Annotated[str | None, typer.Option(help="For --listen. Default: as in 'evaluate'.")] = None,
    **options: Any,
) -> None:
    """Check a dataset and cache its features."""
    settings = parse_assignments(assignments)
    report = stretto.prepare(dataset, settings=settings, listen=listen, recogniser=recogniser, **options)
    if as_json:
        print(json.dumps(vars(report) | {"source": str(report.source), "cache": str(report.cache)}, default=vars))
        return
    show(_lines(report))
