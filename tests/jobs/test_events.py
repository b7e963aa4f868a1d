"""A program follows a job by its events, and stops it by its token."""

import logging
import pickle
import threading
from concurrent.futures import ThreadPoolExecutor
from unittest.mock import Mock

import pytest

import stretto
from corpora import TEXTS, assert_same_checkpoint, saved, write_corpus
from stretto import Note, Progress, Reported, Saved, Stepped, Validated
from stretto.data.cache import extraction

TINY = {"model": "glow-tts", "size": "tiny", "progress": False}


class Follower:
    def __init__(self, when):
        self.events, self.stop, self._when = [], threading.Event(), when

    def __call__(self, event):
        self.events.append(event)
        if self._when(event):
            self.stop.set()

    @property
    def arguments(self):
        return {"on_event": self, "stop": self.stop}

    def of(self, kind):
        return [event for event in self.events if isinstance(event, kind)]


def at_step(step):
    return Follower(lambda event: getattr(event, "step", 0) >= step)


def at_first_progress():
    return Follower(lambda event: isinstance(event, Progress))


@pytest.mark.usefixtures("cache")
def test_a_job_in_a_thread_is_followed_and_stopped_and_has_saved(corpus, tmp_path, capfd):
    follower = at_step(3)
    with ThreadPoolExecutor(1) as thread:
        result = thread.submit(stretto.train, corpus, tmp_path / "run", steps=6, **TINY, **follower.arguments).result()
    assert (result.stopped, [event.step for event in follower.of(Stepped)]) == (True, list(range(1, result.step + 1)))
    assert result.step == 3
    assert follower.of(Saved) == [Saved(3, str(saved(result.run)[-1]))]
    assert follower.of(Reported) == [Reported(3, str(result.run / "report.html"))]
    assert follower.of(Progress)[-1].fraction == 1
    assert any("tiny glow-tts" in note.text and not note.warning for note in follower.of(Note))
    assert pickle.loads(pickle.dumps(follower.events)) == follower.events
    assert capfd.readouterr() == ("", "")

    rest = at_step(100)
    assert not stretto.train(corpus, result.run, progress=False, **rest.arguments).stopped
    assert [event.step for event in rest.of(Validated)] == [6]
    assert_same_checkpoint(result.run, stretto.train(corpus, tmp_path / "whole", steps=6, **TINY).run)


def test_events_and_the_token_cross_to_workers(corpus, tmp_path, caplog):
    caplog.set_level(logging.INFO, "stretto")
    follower = at_step(2)
    result = stretto.train(corpus, tmp_path / "run", steps=10**5, devices=2, **TINY, **follower.arguments)
    assert result.stopped
    assert [event.step for event in follower.of(Stepped)] == list(range(1, result.step + 1))  # from one rank alone
    assert follower.of(Saved)[-1].step == result.step
    assert caplog.text.count("parameters on 2 x cpu") == 1


def test_two_jobs_in_two_threads_keep_to_their_own_events_and_tokens(tmp_path, cache):
    followers = at_first_progress(), Follower(lambda _: False)
    corpora = [write_corpus(tmp_path / name, texts) for name, texts in (("one", TEXTS), ("two", TEXTS[:5]))]
    with ThreadPoolExecutor(2) as threads:
        calls = zip(corpora, followers, strict=True)
        jobs = [threads.submit(stretto.prepare, corpus, model="glow-tts", **each.arguments) for corpus, each in calls]
    assert [job.result().stopped for job in jobs] == [True, False]
    assert [len(each.of(Progress)) for each in followers] == [1, 5]


@pytest.mark.usefixtures("cache")
def test_the_clips_that_were_prepared_before_a_stop_are_kept(corpus, monkeypatch):
    stretto.prepare(corpus, model="glow-tts", **at_first_progress().arguments)
    monkeypatch.setattr(extraction, "load_recording", loaded := Mock(wraps=extraction.load_recording))
    assert len(stretto.prepare(corpus, model="glow-tts").utterances) == len(TEXTS) == loaded.call_count + 1


@pytest.mark.usefixtures("cache")
@pytest.mark.parametrize("devices", [1, 2])
def test_a_run_that_is_stopped_before_step_1_leaves_no_folder(corpus, tmp_path, devices):
    stop = threading.Event()
    stop.set()
    result = stretto.train(corpus, tmp_path / "run", devices=devices, stop=stop, **TINY)
    assert (result.stopped, result.step, result.model, result.run.exists()) == (True, 0, "glow-tts", False)


def test_the_doctor_stops(corpus):
    assert stretto.diagnose(corpus, **TINY, **at_first_progress().arguments).stopped


def test_a_listener_that_fails_costs_no_step(corpus, tmp_path):
    def fail(event):
        if isinstance(event, Stepped) and event.step == 2:
            raise KeyError("mine")

    with pytest.raises(KeyError, match="mine"):
        stretto.train(corpus, tmp_path / "run", steps=5, on_event=fail, **TINY)
    assert saved(tmp_path / "run")[-1].name == "step-000000002.safetensors"


def test_a_misspelt_option_is_refused(corpus):
    with pytest.raises(TypeError, match="'minuets'"):
        stretto.train(corpus, minuets=2)
