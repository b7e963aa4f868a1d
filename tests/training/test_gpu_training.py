"""The whole command on a GPU."""

import pytest
import torch

import stretto
from corpora import training_rows
from stretto.models.families import FAMILIES

pytestmark = [pytest.mark.gpu, pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")]
# The published models' kernels are compared at their real sizes elsewhere.
_AT_FULL_SIZE = [("source-filter", "base"), ("source-filter-vocoder", "base")]


@pytest.mark.parametrize(("family", "size"), [*((name, "tiny") for name in FAMILIES), *_AT_FULL_SIZE])
def test_the_fastest_path_passes_its_check_learns_and_resumes(family, size, corpus, tmp_path, caplog):
    caplog.set_level("INFO", "stretto")
    options = {"model": family, "size": size, "settings": {"train.frame_budget": 0, "train.optimizer.warmup_steps": 5}}
    for steps in (20, 40):
        rows = training_rows(stretto.train(corpus, tmp_path / "run", steps=steps, **options).run)
    assert [record.getMessage() for record in caplog.records if record.name == "stretto.rank"] == []
    assert "tuned (Triton kernels, CUDA graphs) path" in caplog.text
    assert rows[-1]["loss"] < rows[0]["loss"] - 0.1
