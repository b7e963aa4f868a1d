"""How far Piper's reading, once an export has respelt it, is from Stretto's: `python -m benchmarks.piper_reading -h`.

It prints the edit distance as a share of Stretto's symbols, without punctuation. Piper comes from `make piper`.
"""

import argparse
import json
import subprocess
import unicodedata
from collections import Counter
from pathlib import Path

import numpy as np
import onnx
import onnxruntime

from stretto.formats.piper_ids import PiperIds
from stretto.recognition.error_rates import error_rate
from stretto.text.espeak import espeak_version
from stretto.text.normalise import normalise
from stretto.text.phonemes import phonemise
from stretto.text.piper_sounds import is_older, rules_for, voice_file
from stretto.text.settings import TextSettings
from stretto.text.symbols import SymbolTable

PYTHON = Path(__file__).parents[1] / ".venv-piper" / "bin" / "python"
_READ = """
import json, sys
from piper.phonemize_espeak import EspeakPhonemizer
reader = EspeakPhonemizer()
json.dump([" ".join(map("".join, reader.phonemize(sys.argv[1], text))) for text in json.load(sys.stdin)], sys.stdout)
"""


def respelt(readings, settings, file):
    ids = PiperIds(settings, rules_for(settings, file, is_older(espeak_version())))
    nodes, constants = ids.nodes()
    model = onnx.parser.parse_model(
        f'<ir_version: 8, opset_import: ["": 18]> g (int64[1, n] input) => (int64[1, m] tokens) {{{nodes}}}'
    )
    model.graph.initializer.extend(onnx.numpy_helper.from_array(np.array(v), name) for name, v in constants.items())
    session, names = onnxruntime.InferenceSession(model.SerializeToString()), SymbolTable(settings).vocabulary.symbols
    for reading in readings:
        (tokens,) = session.run(None, {"input": np.int64([[ids.ids[symbol] for symbol in f"^{reading}$"]])})
        yield "".join(names[token] for token in tokens[0, 1:-1])


def without_marks(symbols):
    return " ".join("".join(" " if unicodedata.category(each)[0] == "P" else each for each in symbols).split())


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("voice", help="an espeak-ng voice, such as sv")
    parser.add_argument("file", type=Path, help="ordinary text without digits, with a paragraph on each line")
    options = parser.parse_args()

    texts, file = options.file.read_text(encoding="utf-8").strip().splitlines(), voice_file(options.voice)
    settings = TextSettings(phonemes=options.voice)
    ours = [each.symbols for each in phonemise([normalise(text, settings, Counter()) for text in texts], settings)]
    settings = settings.model_copy(update={"symbols": "".join(sorted(set("".join(ours))))})
    theirs = json.loads(subprocess.check_output([PYTHON, "-c", _READ, file], input=json.dumps(texts), text=True))
    pairs = zip(map(without_marks, ours), map(without_marks, respelt(theirs, settings, file)), strict=True)
    print(json.dumps({"voice": file, "differing": error_rate(list(pairs), list)}))


if __name__ == "__main__":
    main()
