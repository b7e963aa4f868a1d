"""What a release offered and computed still holds. Never change the recorded files to make this pass."""

import json
from pathlib import Path

import pytest

from tools.record_release import CURVES, interface, loss_curve

RELEASES = sorted((Path(__file__).parent / "released").iterdir())
releases = pytest.mark.parametrize("release", RELEASES, ids=lambda folder: folder.name)


@releases
def test_released_calls_arguments_and_flags_remain_and_new_ones_are_optional(release):
    now = interface()
    for name, released in json.loads((release / "interface.json").read_text()).items():
        assert {key: now[name].get(key) for key in released} == released, name
        assert [key for key, (_, default) in now[name].items() if default == "required" and key not in released] == []


@releases
@pytest.mark.parametrize("family", CURVES)
def test_a_seed_gives_the_released_loss_curve(release, family, tmp_path):
    # On one machine the curves are equal. Another CPU rounds differently.
    expected = json.loads((release / "losses.json").read_text())[family]
    assert loss_curve(family, tmp_path) == pytest.approx(expected, rel=2e-3)
