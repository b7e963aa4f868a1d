"""Exported voices in Piper itself, which `make piper` installs, and the ids that Piper's text becomes."""

import difflib
import json
import subprocess
import unicodedata
from collections import Counter
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import onnx
import onnxruntime
import pytest

import stretto
from corpora import needs_espeak, write_speakers
from exports import PIPER, assert_same_but_for_gain, in_piper, needs_piper
from stretto.audio.loudness import loudness
from stretto.audio.settings import AudioSettings
from stretto.formats.piper import PiperVoice
from stretto.text.normalise import normalise
from stretto.text.phonemes import phonemise
from stretto.text.piper_locale import locale_of
from stretto.text.piper_sounds import SYMBOLS
from stretto.text.settings import TextSettings
from stretto.text.symbols import SymbolTable
from tools.store_runs import STORED

RUNS = STORED / "config-1-checkpoint-1"
OLDER, PIPERS = "eSpeak NG text-to-speech: 1.51", "eSpeak NG text-to-speech: 1.52.0"
# In a model's place: it gives back its controls and tokens.
ECHO = """
<ir_version: 8, opset_import: ["": 18]>
echo (int64[1, n] tokens, float[1] speed, float[1] noise, float[1] pitch) => (float[1, m] samples) {
    ids = Cast<to = 1>(tokens)
    controls = Concat<axis = 0>(speed, noise, pitch)
    first = Constant<value = int64[1] {0}>()
    row = Unsqueeze(controls, first)
    samples = Concat<axis = 1>(row, ids)
}
"""
OBSOLETE = "ɩɷɼɿʅʆʇʓʖʗʚʞʠʥʨʩʪʫʬʭʮʯ"  # in IPA's block, but not in today's IPA
ENGLISH = "The early family measured their joy, and nothing was changed before the war."
FRENCH = "Un enfant crie dans la rue, puis le vieux chien gagne son lit."
PORTUGUESE = "A senhora sempre compra pão quente, porque ninguém tem tempo para a cozinha."
SPANISH = "El niño tenía un perro grande, y la lluvia caía sobre la iglesia."
VIETNAMESE = "Hôm nay trời mưa to, nên anh tôi đọc sách trong nhà."
ORDINARY = {
    "ar": "ذهب الولد الصغير إلى المدرسة، ثم عاد قبل الظهر.",
    "bn": "আজ বৃষ্টি পড়ছে, তাই বড় বাড়িতে আছি।",
    "cs": "Přítel čte noviny, ale děti už dávno spí.",
    "da": "Manden har en rød hund, og barnet sover i haven.",
    "de": "Fünf Brüder trugen die Würste durch den Sturm, sagt ihre Familie.",
    "el": "Σήμερα βρέχει στην παραλία, και τα παιδιά διαβάζουν.",
    "fa": "امروز هوا سرد است، پس در خانه می‌مانیم.",
    "fi": "Tänään sataa lunta, joten kaikki lukevat kirjoja.",
    "hi": "आज बड़ी बारिश है, इसलिए लड़के घर में पढ़ते हैं।",
    "hy": "Այսօր անձրև է, մենք տանը գիրք ենք կարդում։",
    "it": "Oggi piove sempre, quindi mia sorella legge tre giornali.",
    "ko": "비가 와서, 집에서 책을 읽어요.",
    "nl": "Vandaag regent het buiten, dus we lezen een spannend boek.",
    "pl": "Dzisiaj pada deszcz, więc dzieci czytają książki.",
    "ru": "Сегодня люди читают новые книги, потом слушают музыку.",
    "sv": "Sju barn satt vid bordet, sedan sjöng flickorna.",
    "ta": "இன்று மழை பெய்கிறது, நாங்கள் படிக்கிறோம்.",
    "tr": "Bugün yağmur yağıyor, çocuklar evde kitap okuyor.",
    "ur": "آج بڑی بارش ہے، لڑکے گھر پر ہیں۔",
    "no": "Det regner i dag, så barna leser bøker.",
    "de-de": "Fünf Mütter drücken die Tür zu.",
    **dict.fromkeys(["en", "en-us", "en-gb", "en-029", "en-gb-scotland", "en-gb-x-rp", "en-us-nyc"], ENGLISH),
    **dict.fromkeys(["en-gb-x-gbclan", "en-gb-x-gbcwmd", "gmw/en-US+f3"], ENGLISH),
    **dict.fromkeys(["es", "es-419", "es-mx"], SPANISH),
    **dict.fromkeys(["fr", "fr-fr", "fr-be", "fr-ch"], FRENCH),
    **dict.fromkeys(["pt", "pt-pt", "pt-br"], PORTUGUESE),
    **dict.fromkeys(["vi", "vi-vn-x-central", "vi-vn-x-south"], VIETNAMESE),
}
SPEAK_EACH = """
import json, sys
from piper import PiperVoice
said = []
for path, text in json.load(sys.stdin):
    voice = PiperVoice.load(path)
    (sentence,) = voice.phonemize(text)
    said.append(voice.phoneme_ids_to_audio(voice.phonemes_to_ids(sentence)).tolist())
json.dump(said, sys.stdout)
"""


def piper_voice(espeak=OLDER, accept=True, **text):
    voice = SimpleNamespace(
        path=Path("my run"),
        model=SimpleNamespace(takes="text", gives="samples", controls=("speed", "noise", "pitch")),
        settings=SimpleNamespace(speed=1.5, noise=0.2, pitch=-1),
        checkpoint=SimpleNamespace(state=SimpleNamespace(versions={"espeak-ng": espeak})),
        text=TextSettings(**text),
        audio=AudioSettings(),
        speakers=(),
    )
    return PiperVoice(voice, None, "voice.onnx", accept)


def fed(written, scales=(0.667, 1, 0.8), pads=True, espeak=OLDER, **text):
    """The controls and tokens that a model gets from Piper's ids, and the ids of its own alphabet."""
    piper = piper_voice(espeak, **text)
    graph, id_map = piper.graph(onnx.parser.parse_model(ECHO)), piper.config()["phoneme_id_map"]
    onnx.checker.check_model(graph)
    symbols = "^" + "_" * pads + "".join(f"{symbol}_" for symbol in unicodedata.normalize("NFD", written)) + "$"
    ids = np.int64([[id_map[symbol][0] for symbol in symbols]])
    inputs = {"input": ids, "input_lengths": np.int64([ids.size]), "scales": np.float32(scales)}
    (output,) = onnxruntime.InferenceSession(graph.SerializeToString()).run(None, inputs)
    return output[0, 0, 0, :3].tolist(), output[0, 0, 0, 3:].tolist(), SymbolTable(TextSettings(**text))


@needs_espeak
@pytest.mark.parametrize(
    ("layout", "pads"),
    [({}, True), ({"blanks": True}, False), ({"bos_eos": False, "blanks": True, "special_tokens": ["pad"]}, True)],
)
@pytest.mark.parametrize(
    ("text", "written", "said"),
    [
        ({"phonemes": "de", "symbols": "ɪçcˈ o."}, "ˈɪçɪʲ cɔ?", "ˈɪçɪ co."),
        ({"phonemes": "en-us", "symbols": "ˈəɹ.", "stress": False}, "ˈɚ", "əɹ."),
        ({"symbols": "aeéếi' ,"}, "Éa ế; I’e", "éa ế, i'e"),
        ({"symbols": "한하글"}, "하한글", "하한글"),
    ],
)
def test_pipers_ids_become_the_models_own(text, written, said, layout, pads):
    _, tokens, table = fed(written, pads=pads, **text, **layout)
    assert tokens == table.encode(said)


@needs_espeak
@pytest.mark.parametrize(
    ("voice", "espeak", "written", "said"),
    [
        ("de", OLDER, "fˈʏnf brˈyːdɜ, ", "fˈynf bɾˈyːdɜ,"),
        ("de", PIPERS, "fˈʏnf brˈyːdɜ.", "fˈʏnf brˈyːdɜ."),
        ("hi", PIPERS, "bˈʌr.aː tʃʰˈar. hɛː", "bˈʌɽaː tʃʰˈaɽ hɛː."),
        ("ur", OLDER, "ɡʰˈʌr.", "ɡʰˈʌr."),
        ("da", OLDER, "kʁˈ?ɑw?", "kʁˈʔɑw?"),
        ("ru", OLDER, 'ɭʲˈu"dʲɪ!', "ɭʲˈʉdʲɪ!"),
        ("sv", OLDER, "ɧˈʉː bˈɑːɳ.", "sxˈʉː bˈɑːrn."),
        ("pt-br", OLDER, "ʒˈẽntʃɪ pɾˈɛtɐ.", "ʒˈeɪŋtʃy prˈɛtæ."),
        ("vi", OLDER, "hˈaj zˈe-ɲ lˈaː2 xˌoŋ.", "hˈa1j zˈe-1ɲ lˈaː2 xˌo1ŋ."),
    ],
)
def test_pipers_spelling_becomes_that_of_the_training(voice, espeak, written, said):
    alphabet = "".join(sorted(set(unicodedata.normalize("NFD", written + said))))
    _, tokens, table = fed(written, espeak=espeak, phonemes=voice, symbols=alphabet)
    assert tokens == table.encode(said)


@needs_espeak
def test_every_letter_that_piper_may_print_is_said_as_some_sound():
    letters = [each for each in SYMBOLS if unicodedata.category(each) in ("Ll", "Lu", "Lo") and each not in OBSOLETE]
    _, tokens, table = fed(".".join(letters), phonemes="es", reading="v1", symbols="aeioubdfɡjklmnprstwxθ. ")
    said = "".join(table.vocabulary.symbols[int(token)] for token in tokens[1:-1]).split(".")
    assert [letter for letter, sound in zip(letters, said, strict=False) if not sound] == []
    assert len(said) == len(letters) + 1


def test_pipers_scales_are_relative_to_the_voices_own_controls():
    assert fed("a", symbols="a")[0] == pytest.approx([1.5, 0.2, -1])
    assert fed("a", (0, 2, 0), symbols="a")[0] == pytest.approx([0.75, 0, -1])


@needs_piper
@needs_espeak
def test_piper_loads_each_language_and_reads_it_as_stretto_does(tmp_path):
    def export(place, voice):
        settings = TextSettings(phonemes=voice)
        ours = phonemise([normalise(ORDINARY[voice], settings, Counter())], settings)[0].symbols
        text = {"phonemes": voice, "symbols": "".join(sorted(set(ours)))}
        piper, path = piper_voice(None, accept=False, **text), tmp_path / f"{place}.onnx"
        onnx.save(piper.graph(onnx.parser.parse_model(ECHO)), path)
        Path(f"{path}.json").write_text(json.dumps(piper.config()))
        return (str(path), ORDINARY[voice]), ours, SymbolTable(TextSettings(**text)).vocabulary.symbols

    with ThreadPoolExecutor(2) as pool:
        jobs, readings, alphabets = zip(*pool.map(export, range(len(ORDINARY)), ORDINARY), strict=True)
    command = [PIPER.with_name("python"), "-c", SPEAK_EACH]
    result = subprocess.run(command, input=json.dumps(jobs), capture_output=True, text=True)
    assert (result.returncode, result.stderr) == (0, "")  # it logs each symbol that it drops
    unlike = {}
    for voice, ours, alphabet, echo in zip(ORDINARY, readings, alphabets, json.loads(result.stdout), strict=True):
        theirs = "".join(alphabet[int(token)] for token in echo[4:-1])
        if difflib.SequenceMatcher(None, ours, theirs, autojunk=False).ratio() < 0.95:
            unlike[voice] = ours, theirs
    assert unlike == {}


@pytest.mark.parametrize(
    ("phonemes", "language", "name", "expected"),
    [
        ("de", "de", "", "de_DE"),
        ("de", "de-AT", "mine.onnx", "de_AT"),
        ("de", "de", "de_CH-mine-medium.onnx", "de_CH"),
        ("de", "", "en_US-mine-medium.onnx", "de_DE"),
        ("en-us", "en", "", "en_US"),
        ("gmw/en", "", "", "en_GB"),
        ("en-gb-x-rp", "", "", "en_GB"),
        ("pt", "", "", "pt_PT"),
        ("pt-br", "pt", "", "pt_BR"),
        ("es-419", "", "", "es_MX"),
        ("vi-vn-x-south", "", "", "vi_VN"),
        ("no", "", "", "no_NO"),
        ("cmn-latn-pinyin", "", "", "zh_CN"),
        ("it", "sc", "", "sc_IT"),
        ("", "he", "", "he_IL"),
        ("", "", "", ""),
    ],
)
def test_a_language_has_a_region(phonemes, language, name, expected):
    assert locale_of(TextSettings(phonemes=phonemes, language=language), name) == expected


@needs_espeak
@pytest.mark.parametrize(
    ("text", "espeak", "cause"),
    [
        ({"phonemes": "en-us", "lexicon": ["SQL = sequel"]}, PIPERS, "lexicon of 1 word"),
        ({"phonemes": "cmn"}, PIPERS, "tones"),
        ({"phonemes": "ja"}, PIPERS, "kanji"),
        ({"phonemes": "uk"}, OLDER, "1.52 is not known to read 'uk'"),
        ({"phonemes": "ca"}, OLDER, "1.52 is not known to read 'ca'"),
        ({"phonemes": ""}, OLDER, "reads characters"),
    ],
)
def test_a_voice_that_piper_would_misread_is_refused_unless_that_is_accepted(text, espeak, cause, caplog):
    with pytest.raises(stretto.InputError, match=f"(?s){cause}.*stretto serve .my run.*--accept-unsupported"):
        piper_voice(espeak, accept=False, symbols="a", **text)
    assert piper_voice(espeak, symbols="a", **text).config()["num_speakers"] == 1
    assert cause in caplog.text


@needs_espeak
def test_a_voice_trained_with_pipers_espeak_needs_no_agreement():
    assert piper_voice(PIPERS, accept=False, phonemes="uk", symbols="a").config()["espeak"] == {"voice": "zle/uk"}


@needs_piper
@needs_espeak
def test_piper_speaks_a_phoneme_voice_as_stretto_does(tmp_path):
    corpus, text = write_speakers(tmp_path / "corpus"), "Ten red men ran, then hid?"
    settings = {"text.phonemes": "en-us", "audio.sample_rate": 16000, "model.pitch": 1, "data.speakers": True}
    run = stretto.train(corpus, tmp_path / "run", model="source-filter", size="tiny", steps=20, settings=settings).run
    result = stretto.export(run, tmp_path / "voice.onnx", format="piper", speaker="Björn")
    described = json.loads(result.description.read_text())
    assert (described["language"]["code"], described["speaker_id_map"]) == ("en_US", {"Björn": 0, "Ann": 1})
    assert onnx.load(result.path).ir_version == 8
    samples, rate = in_piper(result.path, text, tmp_path)
    expected = stretto.Voice.load(run).speak(text, noise=0, speaker="Björn")
    assert (rate, loudness(samples, rate)) == (16000, pytest.approx(-20, abs=2))
    assert_same_but_for_gain(samples, expected.samples)
    one_file = stretto.export(run, tmp_path / "voice.safetensors", speaker="Bjo\u0308rn").path
    assert np.array_equal(stretto.Voice.load(one_file).speak(text, noise=0).samples, expected.samples)
    with pytest.raises(stretto.InputError, match="has no speaker 'Bo'"):
        stretto.export(run, one_file, speaker="Bo")


def test_refusals(cli, tmp_path):
    (tmp_path / "theirs.onnx.json").write_text('{"output": 1}')
    (tmp_path / "listed.tokens.txt").write_text("_ 0\n^ 1\n$ 2\n")
    for run, out, kind, message in [
        ("glow-tts", "a.onnx", "piper", "Add --vocoder"),
        ("mb-melgan", "a.onnx", "piper", "from text to samples"),
        ("source-filter", "a.safetensors", "piper", "ends in .onnx."),
        ("source-filter", "a.onnx", "vits", "is not known"),
        ("source-filter", "theirs.onnx", "piper", "would be overwritten"),
        ("source-filter", "listed.onnx", "piper", "would be overwritten"),
    ]:
        result = cli("export", RUNS / run, "-o", tmp_path / out, "--format", kind, "--accept-unsupported")
        assert (result.status, message in result.err) == (2, True), result.err
    assert len(list(tmp_path.iterdir())) == 2


@pytest.mark.parametrize(
    ("name", "what"),
    [("en_US-a.onnx", "a Piper voice"), ("en_US-a.onnx.json", "a Piper voice"), ("epoch=9.ckpt", "Piper's trainer")],
)
def test_pipers_own_files_are_named_as_what_they_are(cli, corpus, tmp_path, name, what):
    (path := tmp_path / name).write_bytes(b"\x08\x08\0\xff")
    (config := tmp_path / "config.json").write_text("{}")
    for arguments in [
        ("import", path, "--out", tmp_path / "out"),
        ("import", config, "--checkpoint", path, "--out", tmp_path / "out"),
        ("train", corpus, "--init", path, "--out", tmp_path / "out"),
        ("speak", path, "Hi.", "-o", tmp_path / "a.wav"),
    ]:
        result = cli(*arguments)
        assert (result.status, what in result.err) == (2, True), result.err
