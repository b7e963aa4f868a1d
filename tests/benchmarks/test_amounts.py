"""The table of amounts: what is held out stays unseen, and nothing is measured twice."""

import json

import pytest

from benchmarks import amounts, arrival, held_out
from corpora import TEXTS, needs_espeak, write_corpus
from stretto.errors import InputError

pytestmark = needs_espeak


class Counting:
    """A judge whose distance says how many times it has listened."""

    def __init__(self):
        self.listened = 0

    def listen(self, speech):
        self.listened += 1

    def reference(self, heard, recordings):
        return {}

    def scores(self, speech, heard, reference):
        return {"distance": self.listened, "enjoyment": 5, "likeness": 0.9, "wer": 0.125}


def test_no_run_sees_a_held_out_sentence_even_in_another_reading(tmp_path, monkeypatch):
    monkeypatch.setattr(held_out, "SECONDS", 0.5)
    unseen, others = held_out.divide(write_corpus(tmp_path / "twice", TEXTS[:3] * 2), "en")
    assert len(unseen) == 1
    assert sorted(each.text for each in others) == sorted(2 * [text for text in TEXTS[:3] if text != unseen[0].text])


def test_a_dataset_that_is_all_held_out_is_refused(corpus):
    with pytest.raises(InputError, match="Give a larger dataset"):
        held_out.divide(corpus, "en")


def test_rows_are_added_and_never_made_again(corpus, tmp_path, monkeypatch, capsys):
    judge, results = Counting(), tmp_path / "results.json"
    monkeypatch.setattr(held_out, "Judge", lambda *_: judge)
    monkeypatch.setattr(held_out, "SECONDS", 1.5)
    common = [str(corpus), "--work", str(tmp_path / "work"), "--results", str(results), "--starts", "scratch"]
    for chosen in ([], ["0.05"], ["0.05"]):
        capsys.readouterr()
        amounts.main([*common, "--size", "tiny", "--steps", "1", "--amounts", *chosen])

    recordings, voice = capsys.readouterr().out.splitlines()[-2:]
    assert recordings == "| The recordings |  |  |  | 1.00 | 5.00 | 0.90 | 12.5% |"
    assert voice.startswith("| 3 s | Scratch |") and voice.endswith("| 1 | 2.00 | 5.00 | 0.90 | 12.5% |")
    assert (judge.listened, len(json.loads(results.read_text()))) == (2, 2)


@pytest.mark.parametrize(
    ("errors", "seconds"), [((0.9, 0.25, 0.05, 0.3), 250), ((0.1,), 100), ((0.5, 0.15), 200), ((0.9, 0.16), None)]
)
def test_a_voice_arrives_where_its_errors_first_cross_the_target(errors, seconds):
    points = [{"seconds": 100 * place, "wer": each} for place, each in enumerate(errors, 1)]
    assert arrival.arrival(points, 0.15) == pytest.approx(seconds)
