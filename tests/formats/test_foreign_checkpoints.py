"""Files that are no good. tests/formats/peer has those that Coqui really saves."""

import pickle
import re
from pathlib import Path

import pytest
import torch

from configs import COQUI, TENSORFLOWTTS


class Toucher:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return Path.touch, (self.path,)


@pytest.fixture
def refusal(cli, tmp_path):
    def call(config=COQUI):
        (path := tmp_path / ("config.json" if config is COQUI else "config.yaml")).write_text(config)
        result = cli("import", path, "--checkpoint", tmp_path / "my.pth", "--out", tmp_path / "out")
        assert (result.status, (tmp_path / "out").exists()) == (2, False)
        return result.err

    return call


@pytest.mark.parametrize(
    "save",
    [
        torch.save,
        lambda value, path: torch.save(value, path, _use_new_zipfile_serialization=False),
        lambda value, path: path.write_bytes(pickle.dumps(value, 2)),
    ],
)
def test_pickled_code_never_runs(refusal, tmp_path, save):
    save({"model": {}, "config": Toucher(tmp_path / "ran")}, tmp_path / "my.pth")
    assert re.search("my.pth: (holds a pickled|is in the format from before|.* no PyTorch checkpoint)", refusal())
    assert not (tmp_path / "ran").exists()


def test_a_file_from_before_pytorch_1_6_is_read_or_gets_the_way_to_convert_it(refusal, tmp_path):
    weights = {"model": {"encoder.emb.weight": torch.ones(67, 16)}}
    torch.save(weights, tmp_path / "my.pth", _use_new_zipfile_serialization=False)
    try:
        torch.load(tmp_path / "my.pth", weights_only=True)
        expected = "lacks the tensor encoder.prenet"
    except pickle.UnpicklingError:  # the newest PyTorch will not
        expected = "save it again"
    assert expected in refusal()


def test_other_files_are_refused(refusal, tmp_path):
    path = tmp_path / "my.pth"
    assert "my.pth: cannot be read" in refusal()
    torch.save({"model": {"encoder.emb.weight": torch.ones(67, 16)}}, path)
    assert "lacks the tensor encoder.prenet.conv_layers.0.weight" in refusal()
    assert "only Coqui's checkpoints" in refusal(TENSORFLOWTTS)
    assert "stats_path names gone.npy" in refusal(COQUI.replace('"trim_db": 50', '"stats_path": "gone.npy"'))
    whole = path.read_bytes()
    for damaged in (whole[: len(whole) // 2], b"", b"<html>Not found</html>"):
        path.write_bytes(damaged)
        assert "my.pth: is cut short, damaged or no PyTorch checkpoint" in refusal()
    torch.save({"step": 5}, path)
    assert "no tensors under the key 'model'" in refusal()
