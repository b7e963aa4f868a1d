"""Piper's voice format, which Home Assistant and sherpa-onnx read: an ONNX graph, a JSON file and a token list.

Piper gives each code point of its own reading an id. A few nodes before the model turn those ids into the model's.
"""

import string
import unicodedata
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from stretto.errors import InputError
from stretto.events import Log
from stretto.text.languages import language_of
from stretto.text.symbols import SymbolTable, as_read, nearest_symbols
from stretto.version import VERSION
from stretto.voice.loading import Stored

if TYPE_CHECKING:
    from onnx import ModelProto

log = Log(__name__)

_PAD, _START, _END = "_^$"
_NOISE = 0.667  # Piper's usual noise scale, which programs pass without asking. It stands for the voice's own noise.
_NOTHING = -1
_MOST_ACCENTS = 2  # on one letter, as in Vietnamese
# Sounds that Piper's newer espeak-ng, or an unusual word, may bring, and what may stand in for each, best first.
_NEAR_SOUNDS = {
    "ɐ": "ə a", "ᵻ": "ɪ ə", "ɚ": "əɹ ə", "ɜ": "ə", "ɾ": "t r", "ɹ": "r", "r": "ɹ ɾ ʁ", "ɔ": "o", "o": "ɔ", "ɑ": "a",
    "a": "ɑ æ", "æ": "ɛ a", "ɒ": "ɑ ɔ", "ʌ": "ə", "ɪ": "i", "ʊ": "u", "ɛ": "e", "e": "ɛ", "ʒ": "ʃ", "θ": "t", "ð": "d",
    "x": "k", "ɡ": "g k", "ɬ": "l", "ŋ": "n", "ɲ": "nj", "w": "ʋ v", "ʔ": "", "ʲ": "", "ˈ": "", "ˌ": "", "ː": "",
    "\u0303": "", "\u0329": "",
}  # fmt: skip
_MARKS = " .,?!;:"
_PLAIN = str.maketrans("‘’“”–—", "''\"\"--")
_WRAPPER = """
piper (int64[1, phonemes] input, int64[1] input_lengths, float[3] scales) => (float[1, 1, 1, time] output) {{
    all = Reshape(input, flat)
    real = Greater(all, zero)
    ids0 = Compress(all, real)
    {composing}
    rows = Gather(readings, ids{passes})
    read = Reshape(rows, flat)
    said = GreaterOrEqual(read, zero)
    kept = Compress(read, said)
    tokens = Unsqueeze(kept, zero)
    length_scale = Gather(scales, one)
    speed = Div(own_speed, length_scale)
    noise_scale = Gather(scales, zero)
    noise = Mul(own_noise, noise_scale)
}}
"""
# An id that makes one letter with the id before it takes that one's place.
_COMPOSING = """
    rest{n} = Slice(ids{n}, one, last)
    next{n} = Concat<axis = 0>(rest{n}, zero)
    row{n} = Mul(ids{n}, id_count)
    pair{n} = Add(row{n}, next{n})
    letter{n} = Gather(composed, pair{n})
    joins{n} = Greater(letter{n}, zero)
    merged{n} = Where(joins{n}, letter{n}, ids{n})
    earlier{n} = Slice(letter{n}, zero, flat)
    before{n} = Concat<axis = 0>(zero, earlier{n})
    stays{n} = Equal(before{n}, zero)
    ids{m} = Compress(merged{n}, stays{n})
"""


def _prefixes(symbol: str) -> list[str]:
    """For "ế": its parts, "ê" and itself. A Korean syllable is built up in the same way."""
    parts = unicodedata.normalize("NFD", symbol)
    return [*parts, *(unicodedata.normalize("NFC", parts[:end]) for end in range(2, len(parts) + 1))]


class PiperVoice:
    def __init__(self, voice: Stored, vocoder: Stored | None) -> None:
        if voice.model.takes != "text" or (vocoder or voice).model.gives != "samples":
            remedy = "Add --vocoder RUN" if voice.model.takes == "text" else "Give a voice, and this as --vocoder"
            raise InputError(f"{voice.path}: holds a {voice.family}, and Piper goes from text to samples. {remedy}.")
        self._voice, self._table, text = voice, SymbolTable(voice.text), voice.text
        # Programs ask for id 0 when no speaker is chosen.
        self._speakers = sorted(voice.speakers, key=lambda name: name != voice.settings.default_speaker())
        if text.lexicon:
            log.warning("Piper reads text by itself, so it will not use this voice's lexicon.")
        if not text.phonemes:
            log.warning("This voice reads characters, and Piper will not spell out numbers for it.")
        extra = "".join(_NEAR_SOUNDS) if text.phonemes else text.symbols.upper() + string.ascii_letters + "‘’“”–—"
        wanted = (part for symbol in text.symbols + _MARKS + extra for part in (symbol, *_prefixes(symbol)))
        # Line breaks would spoil the list of tokens, and Piper reads none.
        symbols = (each for each in (_PAD, _START, _END, *wanted) if len(each) == len(each.splitlines()[0]) == 1)
        self.ids = {symbol: index for index, symbol in enumerate(dict.fromkeys(symbols))}

    def _said(self, symbol: str) -> str:
        """In the voice's own alphabet."""
        text = self._voice.text
        near = _NEAR_SOUNDS.get(symbol, "").split() if text.phonemes else [symbol.lower(), symbol.translate(_PLAIN)]
        known = (each for each in (symbol, *near) if set(each) <= set(text.symbols))
        if said := next(known, None) or nearest_symbols(symbol.lower(), text.symbols):
            return as_read(said, text)
        parts = unicodedata.normalize("NFD", symbol)
        return "".join(map(self._said, parts)) if len(parts) > 1 else ""

    def _readings(self) -> NDArray[np.int64]:
        """For each of Piper's ids, the model's ids, filled up with `_NOTHING`."""
        empty, has_ends = self._table.encode(""), self._voice.text.bos_eos
        start, end = (empty[:-1], empty[-1:]) if has_ends else (empty, [])
        rows = {_PAD: [], _START: start, _END: end}
        for symbol in self.ids.keys() - rows.keys():
            tokens = self._table.encode(self._said(symbol))
            rows[symbol] = tokens[len(start) : len(tokens) - len(end)]
        width = max(map(len, rows.values()))
        return np.array([rows[symbol] + [_NOTHING] * (width - len(rows[symbol])) for symbol in self.ids], np.int64)

    def _composed(self) -> NDArray[np.int64]:
        """(ids, ids): the letter that two make together, or 0."""
        table = np.zeros((len(self.ids), len(self.ids)), np.int64)
        for symbol, index in self.ids.items():
            if len(parts := unicodedata.normalize("NFD", symbol)) > 1:
                base = unicodedata.normalize("NFC", parts[:-1])
                if base in self.ids and parts[-1] in self.ids:
                    table[self.ids[base], self.ids[parts[-1]]] = index
        return table

    def graph(self, model: "ModelProto") -> "ModelProto":
        """`model` goes from tokens and controls to samples."""
        from onnx import TensorProto, compose, helper, numpy_helper, parser

        voice, composed = self._voice, self._composed()
        passes = _MOST_ACCENTS if composed.any() else 0
        composing = "".join(_COMPOSING.format(n=n, m=n + 1) for n in range(passes))
        wrapper = parser.parse_graph(_WRAPPER.format(composing=composing, passes=passes))
        own = {name: getattr(voice.settings, name) for name in voice.model.controls}
        numbers = {"own_speed": own.pop("speed", 1.0), "own_noise": own.pop("noise", 0.0) / _NOISE} | own
        whole = {"zero": [0], "one": [1], "flat": [-1], "channels": [1, 2], "readings": self._readings()}
        if passes:
            whole |= {"last": [2**62], "id_count": [len(composed)], "composed": composed.flatten()}
        if len(voice.speakers) > 1:
            wrapper.input.append(helper.make_tensor_value_info("sid", TensorProto.INT64, [1]))
        if voice.speakers:  # Piper feeds no id to a voice with one speaker
            whole["order"], given = list(map(voice.speakers.index, self._speakers)), "sid" * (len(voice.speakers) > 1)
            wrapper.node.append(helper.make_node("Gather", ["order", given or "zero"], ["speaker"]))
        constants = {name: np.array([value], np.float32) for name, value in numbers.items()}
        constants |= {name: np.array(value, np.int64) for name, value in whole.items()}

        inner = compose.add_prefix(model, "model.").graph
        fed = [helper.make_node("Identity", [each.name], [f"model.{each.name}"]) for each in model.graph.input]
        last = helper.make_node("Unsqueeze", [inner.output[0].name, "channels"], ["output"])
        wrapper.node.extend([*fed, *inner.node, last])
        wrapper.initializer.extend([*inner.initializer, *map(numpy_helper.from_array, constants.values(), constants)])
        wrapped = helper.make_model(wrapper, opset_imports=model.opset_import, ir_version=model.ir_version)
        # sherpa-onnx reads these, and knows Piper's inputs by the first two.
        facts = {"comment": "piper", "model_type": "vits", "sample_rate": voice.audio.sample_rate}
        facts |= {"n_speakers": len(voice.speakers) or 1, "language": self._language()}
        facts |= {"voice": self._espeak_voice(), "has_espeak": int(bool(voice.text.phonemes))}
        helper.set_model_props(wrapped, {name: str(value) for name, value in facts.items()})
        return wrapped

    def _espeak_voice(self) -> str:
        return self._voice.text.phonemes or language_of(self._voice.text) or "en"

    def _language(self) -> str:
        """Such as "en_US"."""
        named = (self._voice.text.language or self._espeak_voice()).rpartition("/")[2].partition("+")[0]
        region, family = named.replace("_", "-").split("-")[1:2], language_of(self._voice.text) or "en"
        return f"{family}_{region[0].upper()}" if region and len(region[0]) == 2 else family

    def config(self) -> dict[str, Any]:
        audio, language = self._voice.audio, self._language()
        return {
            "stretto_version": VERSION,
            "audio": {"sample_rate": audio.sample_rate, "quality": "medium" if audio.sample_rate > 16000 else "low"},
            "language": {"code": language, "family": language.partition("_")[0]},
            "espeak": {"voice": self._espeak_voice()},
            "phoneme_type": "espeak" if self._voice.text.phonemes else "text",
            "inference": {"noise_scale": _NOISE, "length_scale": 1.0, "noise_w": 0.8},
            "num_symbols": len(self.ids),
            "num_speakers": len(self._voice.speakers) or 1,
            "speaker_id_map": {name: index for index, name in enumerate(self._speakers)},
            "phoneme_id_map": {symbol: [index] for symbol, index in self.ids.items()},
        }

    def tokens(self) -> str:
        return "".join(f"{symbol} {index}\n" for symbol, index in self.ids.items())
