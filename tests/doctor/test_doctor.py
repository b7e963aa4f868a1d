"""The rules, on measurements that tools/record_examinations.py made with each cause really planted."""

import json
import os
from pathlib import Path
from types import SimpleNamespace
from typing import get_args

import pytest
import torch

from stretto import InputError
from stretto.doctor import examine, load, measurements, peak, probe, trials
from stretto.doctor.comparison import regression, slowdowns
from stretto.doctor.measurements import Trial
from stretto.doctor.rules import bottleneck, findings
from stretto.doctor.verdict import render
from stretto.ranks.group import ALONE
from stretto.setup.configure import Source, resolve
from stretto.training.schedule import Position

FOLDER = Path(__file__).parent / "examinations"
NAMES = sorted(path.stem for path in FOLDER.glob("*.json"))


def recorded(name, **changes):
    examination = measurements.load(FOLDER / f"{name}.json")
    sections = {
        key: getattr(examination, key).model_copy(update=new) if isinstance(new, dict) else new
        for key, new in changes.items()
    }
    return examination.model_copy(update=sections)


@pytest.mark.parametrize("name", ["healthy", "healthy-tacotron2", "healthy-vocoder", "healthy-two-ranks"])
def test_a_healthy_run_has_no_fault(name):
    assert bottleneck(recorded(name)) == "compute"
    assert {each.cause for each in findings(recorded(name))} <= {"A larger batch is faster", "More devices are faster"}


@pytest.mark.parametrize("change", get_args(measurements.Change))
def test_a_clear_gain_is_always_a_finding(change):
    examination = recorded("healthy", trials=[Trial(change=change, fix="--that", gain=1.37, factor=2, share=0.25)])
    assert [(finding.fix, finding.gain) for finding in findings(examination)] == [("--that", 1.37)]
    assert "Measured gain: 1.37x, on 25.0% of a batch." in render(examination, findings(examination))


def test_estimates_are_marked():
    examination = recorded("healthy", pace={"steps": 0, "peak_estimated": True}, probe_share=0.1)
    assert (recorded("healthy").estimated, examination.estimated) == ((), ("frames_per_second", "peak_bytes"))
    marked = [line for line in render(examination, []).splitlines() if "estimated" in line]
    for figure, line in zip(["frames/s", "a step of", "an epoch", "peak memory", "Where"], marked, strict=True):
        assert figure in line


@pytest.mark.parametrize(("threads", "expected"), [(4, 1.5), (3, 0.5), (1, 0)])
def test_other_programs_count_only_where_they_leave_too_few_cores(threads, expected, tmp_path, monkeypatch):
    def after(seconds, ticks):
        (tmp_path / "stat").write_text("".join(f"cpu{core} {ticks} 0 0 999 0 0 0 0\n" for core in ["", *range(8)]))
        monkeypatch.setattr(load, "time", SimpleNamespace(perf_counter=lambda: seconds))

    monkeypatch.setattr(load, "_STAT", tmp_path / "stat")
    monkeypatch.setattr(load, "allowed_cores", lambda: frozenset(range(4)))
    after(0, 100)
    meter = load.LoadMeter()
    after(10, 100 + 10 * os.sysconf("SC_CLK_TCK"))
    assert meter.contested_cores(25, threads) == pytest.approx(expected)


@pytest.fixture
def mozilla_like(corpus):
    settings = {"family": "tacotron2", "size": "tiny", "model.r": 1, "train.loss_masking": False, "train.batch_size": 5}
    request = examine.Case(corpus, resolve([Source("test", settings)]), None, None)
    assembly, dataset = examine._assemble(request, ALONE)
    return assembly, dataset, probe.find_probe(assembly.stepper, assembly.training, 256, 1, 0.1)


def test_the_likeliest_gains_are_tried_even_when_time_has_run_out(mozilla_like, monkeypatch):
    assembly, dataset, small = mozilla_like
    monkeypatch.setattr(trials, "_TRIAL_SECONDS", 0)
    monkeypatch.setattr(trials, "usable_cores", torch.get_num_threads)
    made, untried = trials.run_trials(assembly, assembly.stepper, small, dataset, 1, lambda task: False)
    assert [(trial.change, trial.share) for trial in made[:1]] == [("r", small.true_share)]
    assert any("train.loss_masking=true" in fix for fix in [*untried, *(trial.fix for trial in made)])


@pytest.mark.parametrize("longest", [240, 0])
def test_the_peak_is_that_of_the_worst_batch_or_is_marked_as_an_estimate(longest, mozilla_like, monkeypatch):
    (assembly, _, small), seen = mozilla_like, [0]
    step = assembly.stepper.step
    assembly.stepper.step = lambda batches, at: seen.append(batches[0].mels.shape[:2].numel()) or step(batches, at)
    monkeypatch.setattr(peak, "peak_bytes", lambda device: max(seen))  # as if a frame took a byte
    monkeypatch.setattr(peak, "_LONGEST_STEP", longest)
    found = peak.measure_peak(assembly.stepper, assembly.training, small, Position(0))
    worst = max(len(spec.clips) * spec.frames for spec in assembly.training.plan.epoch(0, 0))
    assert found == (worst, False) if longest else found.estimated and max(seen) < worst < found.size


@pytest.mark.parametrize(
    ("name", "limit", "cause", "fix"),
    [
        ("slow-loader", "data", "The loader is slow", "--set train.loaders=4"),
        ("slow-rank", "communication", "Rank 1 is slow", "other programs"),
        ("emulated-bf16", "compute", "Half precision (bf16) on a CPU without it", "--precision fp32"),
        ("slow-convolution", "compute", "A convolution is far slower", "--compare"),
    ],
)
def test_a_planted_cause_is_named_first(name, limit, cause, fix):
    first = findings(recorded(name))[0]
    assert (bottleneck(recorded(name)), cause in first.cause, fix in first.fix) == (limit, True, True)


def test_tiny_batches_on_the_reference_decoder_get_fixes_ranked_by_measured_gain():
    examination = recorded("slow-decoder")
    found = findings(examination)
    assert bottleneck(examination) == "launch"
    assert {"Leave out --reference", "--batch-size 8"} < {finding.fix for finding in found}
    assert any("model.r=2 (this changes the model" in finding.fix for finding in found)
    assert [finding.gain for finding in found] == sorted((finding.gain for finding in found), reverse=True)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"machine": {"contested_cores": 0.9}}, "The machine is busy"),
        ({"machine": {"threads": 16}}, "Threads are oversubscribed"),
        ({"machine": {"storage_rate": 2e6}}, "The cache is on slow storage"),
        ({"setup": {"padding": 0.4}}, "Batches hold much padding"),
        ({"machine": {"gpu": True, "visible_gpus": 4}, "trials": []}, "GPUs stand idle"),
        ({"trials": [Trial(change="threads", fix="Unset OMP_NUM_THREADS", gain=1.7, factor=2)]}, "Cores stand idle"),
    ],
)
def test_faults_of_the_environment(changes, cause):
    assert [finding.cause for finding in findings(recorded("healthy", **{"trials": []} | changes))] == [cause]


def test_a_slow_link_is_not_blamed_on_one_rank():
    stages = [{"communication": 0.5}, {"communication": 0.52}]
    examination = recorded("healthy-two-ranks", pace={"stages_by_rank": stages, "step_seconds": 1}, trials=[])
    assert (bottleneck(examination), [f.cause for f in findings(examination)]) == (
        "communication",
        ["Gradients travel slowly"],
    )


def test_a_comparison_names_what_got_slower_and_what_changed():
    before, now = recorded("healthy-vocoder"), recorded("slow-convolution")
    now = recorded("slow-convolution", machine={"versions": now.machine.versions | {"torch": "9.9"}})
    slower = [each.name for each in slowdowns(before, now) if each.name.startswith("convolution")]
    assert sorted(slower) == [f"convolution discriminator.scales.{scale}.layers.2" for scale in range(3)]
    assert regression(before, now)[0].fix == f"Go back to torch {before.machine.versions['torch']}"
    assert (slowdowns(before, before), regression(now, before)) == ([], [])


@pytest.mark.parametrize("name", NAMES)
def test_the_verdict_fits_80_columns(name):
    text = render(recorded(name), findings(recorded(name)), recorded("healthy"))
    assert max(map(len, text.splitlines())) < 80
    assert text.isascii()


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("{", "not valid JSON"),
        ("[]", "doctor --save"),
        ("{}", "machine: Field required"),
        ('{"format_version": 2}', "newer"),
    ],
)
def test_a_bad_saved_file_is_refused(tmp_path, content, message):
    (tmp_path / "old.json").write_text(content)
    with pytest.raises(InputError, match=message):
        measurements.load(tmp_path / "old.json")


@pytest.mark.parametrize(
    ("fixed", "whole", "cold", "chosen"),
    [(0.05, 0.4, 0, 1), (0.05, 0.4, 4, 1), (0.8, 8, 0, 1 / 4), (0.8, 8, 2, 1 / 4), (1, 4000, 0, 1 / 256)],
)
def test_the_probe_grows_past_fixed_costs_and_cold_starts(fixed, whole, cold, chosen):
    seen = set()

    def seconds_at(share):
        first = share not in seen
        seen.add(share)
        return fixed + whole * share + cold * first

    assert probe.grow([1 / 256, 1 / 64, 1 / 16, 1 / 4, 1], seconds_at) == chosen


@pytest.mark.parametrize(
    ("model", "modules"),
    [
        ("tacotron2", {"decoder", "postnet"}),
        ("mb-melgan", {"generator.layers", "discriminator.scales"}),
        ("source-filter", {"decoder", "waveform_loss"}),
    ],
)
def test_the_command_measures_each_module_and_touches_no_run(model, modules, corpus, tmp_path, cli, monkeypatch):
    monkeypatch.setattr(examine, "_PACE", 0)
    monkeypatch.setattr(examine, "_PACE_TRIAL", 0)
    monkeypatch.setattr(probe, "_QUICK_SECONDS", float("inf"))
    monkeypatch.setattr(trials, "_TRIAL_SECONDS", 0)
    files = ["--out", tmp_path / "run", "--save", tmp_path / "saved.json", "--trace", tmp_path / "trace.json"]
    result = cli("doctor", corpus, "--model", model, "--size", "tiny", "--batch-size", 2, *files, "--json")
    verdict, saved = json.loads(result.out), measurements.load(tmp_path / "saved.json")
    assert (verdict["bottleneck"], verdict["frames_per_second"]) == (bottleneck(saved), saved.pace.frames_per_second)
    assert (verdict["peak_bytes"], verdict["estimated"]) == (saved.pace.peak_bytes, [])
    assert all(finding.keys() >= {"cause", "evidence", "fix"} for finding in verdict["findings"])
    profile = saved.profiles[-1]
    assert all(min(profile.modules[name]) > 0 for name in modules)
    assert all(each.flops > 0 and each.seconds > 0 for each in profile.convolutions)
    assert profile.convolutions or model == "source-filter"  # whose blocks are one operation
    assert "--batch-size 8" in [trial.fix for trial in saved.trials]
    assert any(
        event["name"] == "stage: backward" for event in json.loads((tmp_path / "trace.json").read_text())["traceEvents"]
    )
    assert not (tmp_path / "run").exists()
