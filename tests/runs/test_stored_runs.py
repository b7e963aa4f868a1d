"""Runs that earlier releases stored still speak and resume as they did. Never change the files to make this pass."""

import json
import shutil

import pytest

from stretto.models.families import FAMILIES
from stretto.runs import checkpoints, config_file
from tools.store_runs import STORED, behaviour, write_corpus


@pytest.mark.parametrize("run", sorted(STORED.glob("*/*/")), ids=lambda run: f"{run.parent.name}/{run.name}")
def test_a_stored_run_speaks_and_resumes(run, tmp_path):
    copy = shutil.copytree(run.parent, tmp_path / "runs") / run.name
    expected = json.loads((run.parent / "expected.json").read_text())[run.name]
    found = behaviour(copy, write_corpus(tmp_path / "corpus"))
    assert found["samples"] == expected["samples"]
    assert found["loudness"] == pytest.approx(expected["loudness"], rel=1e-2)
    assert found["losses"] == pytest.approx(expected["losses"], rel=1e-3)  # the last one needs the optimiser's state


def test_the_current_format_is_stored_for_every_model():
    folder = STORED / f"config-{config_file.FORMAT_VERSION}-checkpoint-{checkpoints.FORMAT_VERSION}"
    assert {run.name for run in folder.glob("*/")} == set(FAMILIES)
