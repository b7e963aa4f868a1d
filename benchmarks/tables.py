"""Write the speed tables of docs/measurements.md from benchmarks/results/: `python -m benchmarks.tables`."""

import json
import sys
from collections import defaultdict
from statistics import median

from benchmarks import cases
from benchmarks.sides import ROOT, frames_per_second

RESULTS, PAGE = ROOT / "benchmarks/results", ROOT / "docs/measurements.md"
START, END = "<!-- Written by python -m benchmarks.tables -->\n", "<!-- End of the written tables -->\n"
_SIDES = ("stretto", "coqui")
_TITLES = {
    "tacotron2": "Tacotron2, r=1",
    "tacotron": "Tacotron, r=2",
    "glow-tts": "Glow-TTS",
    "mb-melgan": "MB-MelGAN, discriminator on",
}


def _speed(side):
    return frames_per_second(side["frames"], side["seconds"])


def ratio(case):
    return _speed(case["stretto"]) / _speed(case["coqui"])


def _table(header, rows):
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def _row(timed, product_rate):
    """One case, as each run timed it."""

    def both(figure, form):
        return [format(median(figure(case[name]) for case in timed), form) for name in _SIDES]

    ratios, shares = [ratio(case) for case in timed], ["Not counted"]
    if timed[0]["stretto"]["flops_per_frame"]:
        shares = both(lambda side: side["flops_per_frame"] * _speed(side) / product_rate, ".0%")
    return [
        _TITLES[timed[0]["family"]],
        timed[0]["batch"],
        *both(_speed, ",.0f"),
        f"**{median(ratios):.2f}x**",
        f"{len(ratios)}: {min(ratios):.2f} to {max(ratios):.2f}x" if len(ratios) > 1 else "1",
        " / ".join(both(lambda side: side["peak_bytes"] / 1e9, ".2f")),
        " / ".join(shares),
    ]


def _own_row(name, timed, product_rate):
    full, auto = (median(_speed(case[side]) for case in timed) for side in ("fp32", "auto"))
    family, size = name.split(":")
    return [
        f"`{size}` {family}",
        timed[0]["batch"],
        f"{full:,.0f}",
        f"{full * timed[0]['flops_per_frame'] / product_rate:.0%}",
        f"{auto:,.0f} ({timed[-1]['auto']['path'].rpartition(', ')[2]})",
        f"{median(case['auto']['peak_bytes'] for case in timed) / 1e9:.2f}",
    ]


def _setting(run):
    facts = run["machine"]
    return (
        f"Measured on {facts['processor']} with {facts['threads']} threads. Stretto {facts['stretto']} ran on torch"
        f" {facts['torch']}."
    )


def _section(setting, runs):
    rate = max(run["product_rate"] for run in runs)
    parts = [f"{setting} Peak FLOP/s is {rate / 1e9:.0f} GFLOP/s.\n"]
    own = {name: [run["own"][name] for run in runs if name in run.get("own", ())] for name in cases.OWN}
    if rows := [_own_row(name, timed, rate) for name, timed in own.items() if timed]:
        header = ["Model", "Clips x frames", "In fp32, frames/s", "Share of peak FLOP/s", "By default", "Peak GB"]
        parts.append(_table(header, rows))
    beside = [timed for name in cases.NAMES if (timed := [run["cases"][name] for run in runs if name in run["cases"]])]
    if beside:
        header = ["Model", "Clips x frames", "Stretto, frames/s", "Coqui, frames/s", "Ratio", "Runs"]
        header += ["Peak GB, Stretto / Coqui", "Share of peak FLOP/s, Stretto / Coqui"]
        coqui = beside[0][0]["coqui"]
        parts.append(f"Beside Coqui TTS {coqui['version']} on torch {coqui['torch']}, with both in fp32:\n")
        parts.append(_table(header, [_row(timed, rate) for timed in beside]))
    return "\n".join(parts)


def _memory(runs):
    """These are counted, not timed, so the latest run's stand for every machine."""
    kept = {family: sizes for run in runs for family, sizes in run["kept_bytes_per_frame"].items()}
    rows = [[_TITLES[family], *(f"{kept[family][name] / 1000:.0f} KB" for name in _SIDES)] for family in kept]
    title = "Memory saved for the backward pass, per frame (8 x 200 frames, 100 tokens)"
    return [_table([title, "Stretto", "Coqui"], rows)] if rows else []


def render(runs):
    """Runs on the same processor, threads and versions share a table of their medians."""
    by_setting = defaultdict(list)
    for run in runs:
        by_setting[_setting(run)].append(run)
    return "\n".join([*(_section(setting, alike) for setting, alike in by_setting.items()), *_memory(runs)])


def saved_runs():
    return [json.loads(path.read_text()) for path in sorted(RESULTS.glob("*.json"))]


def page_with(runs):
    before, rest = PAGE.read_text().split(START)
    return f"{before}{START}\n{render(runs)}\n{END}{rest.split(END)[1]}"


if __name__ == "__main__":
    if not (runs := saved_runs()):
        sys.exit(f"{RESULTS} holds no runs. 'python -m benchmarks.compare' makes one.")
    PAGE.write_text(page_with(runs))
