"""A user's edits to the JSON file beside a graph outlive the next export."""

import json

import pytest

from stretto import InputError
from stretto.formats.descriptions import PIPER_KEYS, description_text, is_edited, read_description
from stretto.formats.piper import INFERENCE


def fresh(symbols="_^$ya", speakers=("Ann", "Bo"), code="de_DE", voice="gmw/de", rate=22050):
    return {
        "stretto_version": "1",
        "audio": {"sample_rate": rate, "quality": "medium"},
        "language": {"code": code, "family": code[:2]},
        "espeak": {"voice": voice},
        "inference": dict(INFERENCE),
        "num_symbols": len(symbols),
        "speaker_id_map": {name: index for index, name in enumerate(speakers)},
        "phoneme_id_map": {symbol: [index] for index, symbol in enumerate(symbols)},
    }


def written(new, old=None):
    return json.loads(description_text(new, b"graph", old or {}))


@pytest.mark.parametrize("old", [written(fresh()), fresh(code="de", voice="de")], ids=["today", "with no record"])
def test_edits_stay_through_two_exports_whose_ids_differ(old):
    assert not is_edited(old)
    old["inference"]["length_scale"], old["audio"]["quality"], old["language"]["code"] = 1.2, "high", "de_AT"
    old["phoneme_id_map"]["ʏ"], old["dataset"] = [3], "mine"
    old["speaker_id_map"]["Boris"] = 1
    assert is_edited(old)
    new = fresh("_^$aby", ("Bo", "Ann", "Cy"))
    merged = written(new, written(fresh("_^$ay"), old))
    assert {name: merged[name] for name in [*new, "dataset"]} == new | {
        "audio": {"sample_rate": 22050, "quality": "high"},
        "language": {"code": "de_AT", "family": "de"},
        "inference": INFERENCE | {"length_scale": 1.2},
        "speaker_id_map": {"Bo": 0, "Ann": 1, "Cy": 2, "Boris": 0},
        "phoneme_id_map": new["phoneme_id_map"] | {"ʏ": [5]},
        "dataset": "mine",
    }


def test_a_renamed_speaker_and_a_changed_sound_stay():
    old = written(fresh())
    old["speaker_id_map"], old["phoneme_id_map"]["y"] = {"Ann": 0, "Boris": 1}, [4]
    merged = written(fresh("_^$ay"), old)
    assert (merged["speaker_id_map"], merged["phoneme_id_map"]["y"]) == ({"Ann": 0, "Boris": 1}, [3])


@pytest.mark.parametrize("old", [written(fresh()), fresh(code="de", voice="de")], ids=["today", "with no record"])
def test_what_was_not_edited_is_the_new_voices(old):
    new = fresh("_^$ax", (), "fr_FR", "roa/fr", 16000)
    assert written(new, json.loads(json.dumps(old).replace("1.0", "1"))) == written(new)


def test_an_edit_that_was_for_another_voice_is_named_and_not_applied(caplog):
    old, new = written(fresh()), fresh(code="fr_FR", voice="roa/fr", rate=16000, speakers=("Bo",))
    old["language"]["code"], old["audio"]["sample_rate"], old["default_speaker_id"] = "de_AT", 24000, 1
    assert written(new, old) == written(new)
    assert all(value in caplog.text for value in ("de_AT", "24000", "default_speaker_id"))


@pytest.mark.parametrize("change", [{"phoneme_id_map": 3}, {"speaker_id_map": {"Ann": "x"}}, {"as_exported": []}])
def test_a_description_that_has_lost_its_form_is_not_known(tmp_path, change):
    (path := tmp_path / "a.json").write_text(json.dumps(written(fresh()) | change))
    assert read_description(path, PIPER_KEYS) == {}


def test_an_edit_that_broke_the_json_is_named_by_its_line(tmp_path):
    (path := tmp_path / "a.json").write_text(description_text(fresh(), b"", {}).replace('"medium"', "high"))
    with pytest.raises(InputError, match="line 5: is no longer valid JSON"):
        read_description(path, PIPER_KEYS)
