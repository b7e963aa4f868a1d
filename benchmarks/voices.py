"""Score speech beside the recordings that `benchmarks.amounts` sets aside: `python -m benchmarks.voices --help`.

A source is a VOICE, VOICE+VOCODER, or a folder with a WAV of each sentence, in order. `copy:VOICE` is that
source-filter voice's synthesiser on the recordings' own tracks, and a vocoder alone reads the recordings' mels.
"""

import argparse
import json
from pathlib import Path
from statistics import fmean

import soundfile
import torch

import stretto
from benchmarks.held_out import Test, divide, write_dataset
from stretto.audio.features import log_mel
from stretto.audio.settings import AudioSettings
from stretto.audio.tracks import ENVELOPE, analyse
from stretto.evaluation.naturalness import Naturalness
from stretto.evaluation.script import RATE
from stretto.model import Request
from stretto.voice.loading import open_voice


def resynthesised(trained, samples):
    if trained.model.takes == "mels":
        return trained.model.synthesise(log_mel(samples, trained.audio), Request()).samples
    synthesiser = trained.model.synthesiser
    tracks = synthesiser.scaler(analyse(samples, trained.audio)[None])
    return synthesiser(synthesiser.filters(tracks, tracks[..., ENVELOPE]))[0]


def speech_of(source, test):
    """Each sentence's samples and rate."""
    voice, _, vocoder = source.removeprefix("copy:").partition("+")
    if files := sorted(Path(voice).glob("*.wav")):
        return [soundfile.read(path, dtype="float32") for path in files]
    trained = open_voice(Path(voice))
    if trained.model.takes == "mels" or source.startswith("copy:"):
        made = (resynthesised(trained, torch.from_numpy(each)) for each in test.recordings(trained.audio))
        return [(each.numpy(), trained.audio.sample_rate) for each in made]
    return test.said_by(stretto.Voice.load(voice, vocoder=vocoder or None))


@torch.inference_mode()
def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("dataset", type=Path)
    parser.add_argument("sources", nargs="*", help="with none, the rest of the dataset is listed for training on")
    parser.add_argument("--language", default="en")
    parser.add_argument("--work", type=Path, default=Path("runs/amounts"), help="keeps the recordings' scores")
    parser.add_argument("--recogniser", help="as for 'stretto evaluate'; '' scores no words")
    options = parser.parse_intermixed_args()

    held_out, others = divide(options.dataset, options.language)
    if not options.sources:
        print(*(write_dataset(options.work / name, each) for name, each in (("rest", others), ("held-out", held_out))))
        return
    test, predictor = Test(held_out, options.language, options.recogniser, options.work), Naturalness()

    def show(source, speech, scores):
        scores |= {"naturalness": fmean(predictor.score(*each) for each in speech)}
        print(json.dumps({"source": source} | {name: round(value, 3) for name, value in scores.items()}), flush=True)

    recordings = test.recordings(AudioSettings(sample_rate=RATE))
    show("recordings", [(samples, RATE) for samples in recordings], test.recorded["scores"])
    for source in options.sources:
        show(source, speech := speech_of(source, test), test.scores(speech))


if __name__ == "__main__":
    main()
