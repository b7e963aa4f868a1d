"""Finding pauses in sound, and phrases in a text."""

import random
from itertools import pairwise

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from corpora import tone
from stretto.recognition.differences import Passage
from stretto.recognition.words import find_words
from stretto.splitting import matching
from stretto.splitting.recording import excerpts
from stretto.splitting.sounds import RATE, find_sounds, measure


def passage(text, language="en"):
    return Passage(text, find_words(text, language))


def matched(text, phrases, language="en"):
    whole = passage(text, language)
    matches = matching.Matcher(whole).match([passage(phrase, language) for phrase in phrases])
    return [match and whole.part(match.start, match.end).written() for match in matches]


@pytest.mark.parametrize(
    ("language", "joint", "written", "heard"),
    [
        (
            "en",
            " ",
            ["In fourteen fifty-five, Mr. Fust paid $5.", "(Picture-books came later.)"],
            ["In 1455 Mister Faust paid five dollars", "picture books came later"],
        ),
        ("fr", " ", ["« Où est-il ? »", "« Là-bas, près de l’église ! »"], ["Ou est il", "là bas près de l'église"]),
        (
            "es",
            " ",
            ["¿Dónde están las 3 llaves?", "¡Aquí mismo, señora!"],
            ["donde estan las tres llaves", "aqui mismo señora"],
        ),
        (
            "de",
            " ",
            ["»Die Straße ist gesperrt.«", "„Dann gehen wir zu Fuß.“"],
            ["die Strasse ist gesperrt", "dann gehn wir zufuß"],
        ),
        ("zh", "", ["「我们明天去图书馆。」", "他说，这个问题很难。"], ["我們明天去圖書館", "她說這個問題很難"]),
        ("ja", "", ["雨がやみました。", "「コーヒーを飲みます。」"], ["雨が止みました", "こーひーを飲みます"]),
        ("sr", " ", ["Сутра идемо на море.", "Време је лепо."], ["Sutra idemo na more", "Vreme je lepo"]),
        ("hi", " ", ["आज मौसम बहुत अच्छा है।", "हम बाज़ार जाएँगे।"], ["आज मौसम बहुत अच्छा है", "हम बाजार जाएंगे"]),
        ("ar", " ", ["ذَهَبَ الوَلَدُ إلى المدرسة،", "هل رجع إلى البيت؟"], ["ذهب الولد الى المدرسة", "هل رجع الى البيت"]),
    ],
    ids=lambda value: value if isinstance(value, str) and value.strip() else "",
)
def test_each_language_keeps_its_spelling_and_marks(language, joint, written, heard):
    assert matched(joint.join(written), heard, language) == written


def book(count, draws):
    words = ["".join(draws.choices("etaoinshrdlu", k=draws.randint(2, 8))) for _ in range(300)]
    return [" ".join(draws.choices(words, k=draws.randint(6, 14))).capitalize() + "." for _ in range(count)]


def misheard(sentence, draws):
    return "".join(draws.choice("etaoin") if c.isalpha() and draws.random() < 0.05 else c for c in sentence)


@given(st.integers(0, 10**6))
def test_phrases_are_found_though_misheard_skipped_reordered_and_mixed_with_others(seed):
    draws = random.Random(seed)
    sentences = book(32, draws)
    text, read = sentences[:30], sentences[20:26] + sentences[30:] + sentences[3:8] + sentences[9:14]
    found = matched(" ".join(text), [misheard(sentence, draws) for sentence in read])
    expected = [sentence if sentence in text else None for sentence in read]
    assert found == expected


@pytest.mark.parametrize("repeated", [False, True])
def test_the_work_grows_with_the_length(monkeypatch, repeated):
    work, distance = [], matching.Matcher._wrong

    def counted(self, heard, start, end):
        work[-1] += len(heard) * (end - start)
        return distance(self, heard, start, end)

    monkeypatch.setattr(matching.Matcher, "_wrong", counted)
    for count in (100, 800):
        work.append(0)
        sentences = book(50, random.Random(0)) * (count // 50) if repeated else book(count, random.Random(0))
        assert matched(" ".join(sentences), sentences) == sentences
    assert work[1] < 12 * work[0]


@pytest.mark.parametrize(("gain", "noise", "offset"), [(1, 0, 0), (0.02, 0, 0), (1, 0.01, 0), (1, 0.001, 0.05)])
def test_pauses_are_found_at_any_level_and_a_stop_consonant_is_none(gain, noise, offset):
    word, silence = tone(0.5, 400, RATE), lambda seconds: np.zeros(round(seconds * RATE))
    samples = np.concatenate([silence(60), word, silence(0.1), word, silence(0.25), word, silence(1)])
    hum = offset * (1 + np.sin(2 * np.pi * 50 * np.arange(len(samples)) / RATE) / 5)
    samples = (gain * samples + noise * np.random.default_rng(0).standard_normal(len(samples)) + hum).astype("f4")
    sounds = find_sounds(measure(np.array_split(samples, 77)))
    assert [time for sound in sounds for time in sound[:2]] == pytest.approx([60, 61.1, 61.35, 61.85], abs=0.03)


def test_gaps_are_found_over_a_noise_floor_that_changes():
    draws, pieces, middles = np.random.default_rng(0), [], []
    for _ in range(40):
        pieces += [tone(draws.uniform(2, 5), 400, RATE), np.zeros(round(draws.uniform(0.3, 0.7) * RATE))]
        middles.append((sum(map(len, pieces)) - len(pieces[-1]) / 2) / RATE)
    samples = np.concatenate(pieces)
    under_db = np.where(np.arange(len(samples)) // RATE % 30 < 22, 25, 50)
    samples += pieces[0].std() * 10 ** (-under_db / 20) * draws.standard_normal(len(samples))
    sounds = find_sounds(measure([samples.astype("f4")]))
    assert [(first.end + second.start) / 2 for first, second in pairwise(sounds)] == pytest.approx(
        middles[:-1], abs=0.1
    )


@given(st.lists(st.tuples(st.integers(0, 120), st.integers(1, 30)), max_size=6), st.integers(1, 40))
def test_excerpts_do_not_depend_on_the_blocks(spans, blocks):
    samples, spans = np.arange(100, dtype="f4"), sorted((start, start + length) for start, length in spans)
    found = excerpts(iter(np.array_split(samples, blocks)), 1, spans)
    assert [each.tolist() for each in found] == [samples[start:end].tolist() for start, end in spans]
