import os
import socket

import pytest

import stretto
from corpora import needs_espeak
from stretto.events import StoppedError, listening, stop_token
from stretto.runs.folder import RunFolder
from stretto.workbench import training
from stretto.workbench.clips import Clips
from stretto.workbench.folder import StudioFolder
from studios import as_a_command, in_a_thread, take

pytestmark = needs_espeak

TINY = {"size": "tiny", "steps": 3}


def stepped(step):
    return lambda job: job["events"].get("Stepped", {}).get("step", 0) >= step


@pytest.mark.skipif(os.name != "posix", reason="ends the server by a signal")
def test_a_killed_server_loses_nothing_and_the_next_finds_its_job(tmp_path):
    with as_a_command(tmp_path) as first:
        first.create()
        keys = first.record(0, 1, 2, 3)
        first.post("clip", key=keys[0], was=take(0)[1], text=take(0)[1].upper())
        first.post("clip", key=keys[1], was=take(1)[1], used=False)
        clips = first.get("clips")["clips"]
        first.post("train")
        try:
            assert "under way" in first.post("train", status=409)
            step = first.wait("train", stepped(1))["events"]["Stepped"]["step"]
            with socket.create_connection(("127.0.0.1", int(first.host.partition(":")[2]))) as half:
                head = f"POST /api/voices/Ann/take?text=Hi HTTP/1.1\r\nHost: {first.host}\r\nContent-Length: 99999"
                half.sendall(f"{head}\r\n\r\n".encode() + take(4)[0][:5000])
                first.process.kill()
                first.process.wait()
            with in_a_thread(tmp_path) as second:
                assert second.get("clips")["clips"] == clips
                second.wait("train", stepped(step + 1))
                second.post("stop", kind="train")
                assert second.wait("train")["state"] == "stopped"
                state = second.get("state")
        finally:
            (tmp_path / "Ann/.studio/train.stop").touch()
    assert state["plan"] == "resume" and state["runs"][0]["step"] > step


def test_the_button_resumes_extends_updates_or_starts_anew(tmp_path, monkeypatch):
    voice = StudioFolder(tmp_path).create("Ann", "en-US")
    clips, train = Clips(voice), stretto.train

    def small(dataset, out, **options):
        return train(dataset, out, **({} if out.exists() or "init" in options else TINY) | options)

    def press(expected):
        assert training.plan(voice, clips.listing()) == expected
        training.train(voice)
        return training.saved_runs(voice)

    def stop_at_once(event):
        if isinstance(event, stretto.Stepped):
            stop_token().set()

    monkeypatch.setattr(stretto, "train", small, raising=False)
    keys = [clips.add_take(*take(number)) for number in range(3)]
    with listening(stop_at_once), pytest.raises(StoppedError):
        press("start")
    assert press("resume") == {1: 3}
    assert press("extend") == {1: 5}
    assert [sample["text"] in clips.listing().used.values() for sample in training.samples(voice)] == [True]

    clips.add_take(take(3)[0], take(0)[1])
    assert press("update") == {1: 8}
    clips.edit(keys[0], take(0)[1], text=f"«{take(0)[1]}»!")  # with symbols that the run lacks
    assert press("update") == {1: 8, 2: 8}
    assert RunFolder(voice.runs / "2").record().init == str(voice.runs / "1")
    for number in range(4, 9):
        clips.add_take(*take(number))
    assert press("restart") == {1: 8, 2: 8, 3: 3}
