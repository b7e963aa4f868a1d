"""What a command with no options chooses."""

import threading
import tomllib

import pytest
import soundfile

import stretto
from corpora import TEXTS, assert_same_checkpoint, tone, write_corpus
from stretto.setup import defaults
from stretto.setup.configure import user_sources
from stretto.starter import NO_VOICE
from stretto.text.choosing import settings_for

pytestmark = pytest.mark.usefixtures("no_media")

GERMAN = ["Der Hund schläft.", "Wir gehen nach Hause.", "Das ist nicht schön.", "Ich habe fünf Äpfel."]
NAMES = ["Anna.", "Otto.", "Eva."]


def suited(corpus, **options):
    return defaults.suited(user_sources(options), corpus, NO_VOICE).config


def test_the_shortest_command_trains_the_default_voice_on_phonemes_and_says_so(cli, corpus, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setitem(defaults._TIME, "cpu", (0, 0.005, 1))
    result = cli("train", corpus)
    assert (result.status, "stretto speak runs/corpus " in result.out) == (0, True)
    assert (
        "a small source-filter voice at 24000 Hz, from the starter, on the phonemes of en-us, for 0.005 minutes"
        in result.err
    )
    config = tomllib.loads((tmp_path / "runs/corpus/config.toml").read_text("utf-8"))
    assert (config["family"], config["size"], config["text"]["phonemes"]) == ("source-filter", "small", "en-us")
    monkeypatch.setitem(defaults._TIME, "cpu", (0, 5, 5))
    assert "is done" in cli("train", corpus).err  # the run keeps its settings


@pytest.mark.parametrize(
    ("speech", "gpu", "size", "minutes"),
    [
        (1, False, "small", 2),
        (56, False, "small", 19),
        (1440, False, "small", 60),
        (56, True, "small", 5),
        (1440, True, "base", 120),
    ],
)
def test_size_and_time_suit_the_data_and_the_device(corpus, monkeypatch, speech, gpu, size, minutes):
    monkeypatch.setattr(defaults, "_measure", lambda *_: defaults._Speech(speech, 48000))
    monkeypatch.setattr(defaults.torch.cuda, "is_available", lambda: gpu)
    config = suited(corpus)
    assert (config.size, config.train.minutes, config.train.steps) == (size, minutes, 0)


def test_the_amount_of_speech_and_a_narrow_rate_are_measured(corpus):
    for path in (corpus / "wavs").iterdir():
        soundfile.write(path, tone(3, rate=16000), 16000)
    config = suited(corpus)
    assert defaults._measure(defaults.read_corpus(corpus, config.data), config) == (pytest.approx(0.4), 16000, False)
    assert config.audio.sample_rate == 16000
    assert suited(corpus, settings={"audio.fft_size": 2048}).audio.sample_rate == 22050


def test_what_the_user_names_wins_and_published_models_keep_their_settings(corpus):
    config = suited(corpus, steps=7, settings={"text.phonemes": ""})
    assert (config.size, config.train.steps, config.train.minutes, config.text.phonemes) == ("small", 7, 0, "")
    config = suited(corpus, model="tacotron2")
    assert (config.size, config.train.minutes, config.text.phonemes) == ("base", 0, "")
    assert suited(corpus, model="glow-tts", language="en_GB").text.phonemes == "en-gb"


def test_train_prepare_doctor_and_pronounce_find_the_same_language(tmp_path, monkeypatch):
    corpus = write_corpus(tmp_path / "de", GERMAN)
    assert suited(corpus).text.phonemes == "de"
    symbols = stretto.prepare(corpus, progress=False).utterances[1].symbols
    assert "hˈaʊzə" in symbols
    assert stretto.pronounce(" ".join(GERMAN)).sentences[1].symbols == symbols
    monkeypatch.setattr("stretto.jobs.doctor.on_ranks", lambda _, examine: pytest.fail(str(examine.args[0].config)))
    with pytest.raises(pytest.fail.Exception, match=r"family='source-filter', size='small'.*phonemes='de'"):
        stretto.diagnose(corpus)


def test_an_unclear_language_is_asked_for(cli, tmp_path):
    corpus = write_corpus(tmp_path / "names", NAMES)
    result = cli("train", corpus, "--out", tmp_path / "run")
    assert (result.status, "--language" in result.err, (tmp_path / "run").exists()) == (2, True, False)
    assert suited(corpus, language="sv").text.phonemes == "sv"
    assert "--language" in cli("prepare", corpus).err
    (corpus / "split.json").write_text('{"format_version": 2, "language": "it"}')
    assert suited(corpus).text.phonemes == "it"


@pytest.mark.parametrize(
    ("given", "voice", "language"),
    [
        ("en", "en-us", "en"),
        ("en-GB", "en-gb", "en-GB"),
        ("en_AU", "en-us", "en-AU"),
        ("pt_BR", "pt-br", "pt-BR"),
        ("de-AT", "de", "de-AT"),
        ("es-MX", "es-419", "es-MX"),
        ("zh-CN", "cmn", "zh-CN"),
        ("no", "nb", "nb"),
        ("gmw/en", "en-gb", "en"),
        ("en-gb-scotland", "en-gb-scotland", "en"),
        ("DE+m3", "de+m3", "de"),
        ("hu", "hu", "hu"),
        ("he", "", "he"),
    ],
)
def test_a_code_or_a_voice_names_a_language(given, voice, language):
    assert settings_for(given) == {"text.phonemes": voice, "text.language": language}


@pytest.mark.parametrize("given", ["klingon", "--help", "xx-YY", "de x"])
def test_an_unknown_language_is_refused(given):
    with pytest.raises(stretto.InputError, match="such as de or pt-BR"):
        settings_for(given)


@pytest.mark.parametrize(
    ("limit", "warned"), [({"steps": 10**9}, True), ({"minutes": 3000}, True), ({"steps": 3}, False)]
)
def test_a_run_of_days_says_so_before_step_1_and_the_timing_leaves_no_trace(tmp_path, limit, warned):
    corpus, seen, stop = write_corpus(tmp_path / "c", TEXTS[:3]), [], threading.Event()

    def follow(event):
        seen.append(event)
        if isinstance(event, stretto.Stepped):
            stop.set()

    run = stretto.train(
        corpus, tmp_path / "run", model="glow-tts", size="tiny", on_event=follow, stop=stop, **limit
    ).run
    before = seen[: next(place for place, event in enumerate(seen) if isinstance(event, stretto.Stepped))]
    assert any("days on this CPU. The default voice" in getattr(event, "text", "") for event in before) == warned
    if "steps" in limit:
        assert_same_checkpoint(run, stretto.train(corpus, tmp_path / "one", model="glow-tts", size="tiny", steps=1).run)
