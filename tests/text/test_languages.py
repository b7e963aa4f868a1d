"""Ordinary sentences in many languages keep their marks, split at their ends, and lose no phoneme."""

import re
import unicodedata

import pytest

import stretto
from corpora import needs_espeak
from stretto import InputError
from stretto.text.languages import voice_for

SENTENCES = {
    "ar": ["ذهب الولد إلى المدرسة، ثم عاد.", "هل أنت بخير؟", "عندي 3 كتب."],
    "bn": ["আজ বৃষ্টি পড়ছে, তাই বাড়িতে আছি।", "তুমি কেমন আছ?", "আমি ভাল আছি।"],
    "cmn": ["今天很冷，我们在家。", "你吃饭了吗？", "他是老师！"],
    "cs": ["Dnes prší, a tak čteme.", "Přijdeš zítra?", "Mám 3 knihy."],
    "da": ["Manden har en hund, og barnet sover.", "Kommer du i morgen?", "Vi har 3 katte."],
    "de": ["Der Turm wurde durch Sturm zerstört, sagt er.", "Kommst du morgen?", "Wie kurz!"],
    "el": ["Σήμερα βρέχει, γι' αυτό διαβάζουμε.", "Τι κάνεις;", "Έχω 3 βιβλία."],
    "en-us": ["It rains today, so we read.", "Will you come?", "How nice!"],
    "es": ["El Sr. García llegó tarde, como siempre.", "¿Vienes mañana?", "¡Tengo 3 libros!"],
    "fa": ["امروز هوا سرد است، پس در خانه می‌مانیم.", "حال شما چطور است؟", "من ۳ کتاب دارم."],
    "fi": ["Tänään sataa, joten luemme.", "Tuletko huomenna?", "Minulla on 3 kirjaa."],
    "fr": ["M. Dupont lit, puis il dort.", "Viens-tu demain ?", "J'ai 3 livres !"],
    "hi": ["आज बड़ी बारिश है, इसलिए हम पढ़ते हैं।", "क्या तुम कल आओगे?", "मेरे पास ३ किताबें हैं।"],
    "hy": ["Այսօր անձրև է, մենք տանն ենք։", "Ես գիրք եմ կարդում։"],
    "it": ["Oggi piove, quindi leggiamo.", "Vieni domani?", "Ho 3 libri."],
    "ja": ["あめがふるので、ほんをよみます。", "あしたきますか？", "コーヒーがすきです。"],
    "ko": ["비가 와서, 책을 읽어요.", "내일 올 거예요?", "정말 좋아요!"],
    "nl": ["Vandaag regent het, dus we lezen.", "Kom je morgen?", "Ik heb 3 boeken."],
    "pl": ["Dzisiaj pada, więc czytamy.", "Przyjdziesz jutro?", "Mam 3 książki."],
    "pt": ["Hoje chove, por isso lemos.", "Vens amanhã?", "Tenho 3 livros."],
    "ru": ["Сегодня дождь, и люди читают.", "Ты придёшь завтра?", "У меня 3 книги."],
    "sv": ["Idag regnar det, så vi läser.", "Kommer du imorgon?", "Jag har 3 böcker."],
    "ta": ["இன்று மழை பெய்கிறது, நாங்கள் படிக்கிறோம்.", "நீ நாளை வருவாயா?"],
    "tr": ["Bugün yağmur var, biz de okuyoruz.", "Yarın gelir misin?", "Bende 3 kitap var."],
    "uk": ["Сьогодні дощ, тому ми читаємо.", "Ти прийдеш завтра?", "Я маю 3 книги."],
    "ur": ["آج بارش ہے، ہم گھر پر ہیں۔", "کیا تم کل آؤ گے؟"],
    "vi": ["Hôm nay trời mưa, nên tôi đọc sách.", "Ngày mai bạn có đến không?", "Tôi có 3 quyển sách."],
}


def symbols(text, **settings):
    given = {"text.phonemes": ""} | {f"text.{key}": value for key, value in settings.items()}
    return " ".join(sentence.symbols for sentence in stretto.pronounce(text, settings=given).sentences)


def marks(text):
    text = re.sub(r"\b(M|Sr)\.", "", text).replace("κάνεις;", ".")  # a question word ends it as a statement
    return [mark for mark in text if unicodedata.category(mark)[0] == "P" and mark not in "'-"]


@needs_espeak
@pytest.mark.parametrize("voice", SENTENCES)
def test_phonemes(voice, caplog):
    written = SENTENCES[voice]
    text = ("" if voice in ("cmn", "ja") else " ").join(written)
    found = stretto.pronounce(text, settings={"text.phonemes": voice, "text.language": voice[:3].strip("-")}).sentences
    assert [sentence.text for sentence in found] == written
    for sentence in found:
        assert marks(sentence.symbols) == marks(sentence.text)
        assert sum(map(str.isalpha, sentence.symbols)) > 0.7 * sum(map(str.isalpha, sentence.text))
    assert caplog.text == ""


@needs_espeak
@pytest.mark.parametrize(
    ("voice", "text", "expected"),
    [
        ("de", "Turm wurde durch", "tˈʊɐm vˌʊɐdə dˈʊɐç"),
        ("de", "USA", "ˌuːˌɛsˈɑː"),
        ("de", "Der Weg ist weg", "dɛɾ vˈeːk ɪst vˈɛk"),
        ("en-us", "US", "jˌuːˈɛs"),
        ("en-us", "IT", "ˌaɪtˈiː"),
        ("en-us", "Polish polish", "pˈoʊlɪʃ pˈɑːlɪʃ"),
        ("en-us", "GIVE IT TO US", "ɡˈɪv ɪt tʊ ˌʌs"),
        ("en-us", "the U.S. is", "ðə jˌuːˈɛs ɪz"),
        ("en-us", "at 5 a.m. today", "æt fˈaɪv ˌeɪˈɛm tədˈeɪ"),
        ("en-us", 'a "big" dog', 'ɐ "bˈɪɡ" dˈɑːɡ'),
        ("cmn", "妈，麻，马，骂", "mˈɑ1，mˈɑ2，mˈɑ3，mˈɑ4"),
        ("hi", "बड़ा", "bˈʌɽaː"),
        ("hy", "Ինչպե՞ս", "intʃʰpˈes՞"),
    ],
)
def test_known_faults(voice, text, expected):
    assert symbols(text, phonemes=voice).rstrip(".。।։") == expected


@needs_espeak
@pytest.mark.parametrize(
    ("voice", "text", "message"),
    [
        ("ja", "山を見た。", "kanji.*kana.*characters"),
        ("en-us", "Чайник закипел.", r"Cyrillic.*text\.phonemes.*\bru\b"),
        ("de", "Σήμερα βρέχει.", r"Greek.*text\.phonemes"),
        ("ru", "The kettle boiled.", r"Latin.*text\.phonemes"),
        ("ko", "今天很冷。", r"Han.*cmn"),
        ("ru", "Сәлем әлем", "calls by their names"),
        ("ja", "ときどき々", "kanji"),
        ("en-us", "ðə kˈɛɾəl bˈɔɪld.", "already IPA"),
        ("en-us", "DH AH0 K EH1 T AH0 L", "already ARPAbet"),
        ("he", "שלום עולם.", "vowels.*characters"),
        ("th", "วันนี้อากาศดี", "Thai.*characters"),
        ("xx-none", "hello", "xx-none.*--voices"),
    ],
)
def test_a_phonemiser_that_does_not_fit_is_refused(voice, text, message):
    with pytest.raises(InputError, match=message):
        symbols(text, phonemes=voice)


@needs_espeak
def test_a_foreign_word_is_left_out_with_a_count_and_a_lone_greek_letter_is_read(caplog):
    assert symbols("We ate 寿司 at the α club 😀", phonemes="en-us") == symbols(
        "We ate at the alpha club", phonemes="en-us"
    )
    assert all(shown in caplog.text for shown in ("Han letters", "'寿' x1", "'😀' x1"))


@needs_espeak
def test_a_switch_of_language_is_noted(caplog):
    assert "(" not in symbols("Das ganze Team kommt heute", phonemes="de")
    assert "another language's rules" in caplog.text


@pytest.mark.parametrize(
    ("language", "text", "expected"),
    [
        ("fr", "J'ai 21 ans et 3,5 %.", "j'ai vingt-et-un ans et trois virgule cinq pour cent."),
        ("nl", "Het kost € 1.200.", "het kost duizendtweehonderd euro."),
        ("ru", "Было 1 000 000 и -5", "было один миллион и минус пять"),
        ("hi", "२५ लोग", "पच्चीस लोग"),
        ("zh", "我有25本书。", "我有二十五本书。"),
        ("tr", "IŞIK ve İstanbul'da 2 gün", "ışık ve istanbul'da iki gün"),
        ("", "Wir haben 3 Katzen und einen Hund.", "wir haben drei katzen und einen hund."),
    ],
)
def test_characters_get_their_own_numbers_and_lower_case(language, text, expected):
    assert symbols(text, language=language) in (expected, expected + ".", expected + "।")


@pytest.mark.parametrize(("language", "text"), [("", "Привет, 5 раз"), ("bn", "আমার 5 বই")])
def test_digits_without_number_words_are_refused(language, text):
    with pytest.raises(InputError, match=r"text\.language"):
        symbols(text, language=language)
    assert "5" in symbols(text, expand_english=False)


def test_a_voice_is_suggested_only_where_it_reads_ordinary_text():
    assert list(map(voice_for, ["en", "nl", "zh", "ja", "he", "xx"])) == ["en-us", "nl", "cmn", "", "", ""]
