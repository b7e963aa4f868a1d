"""A speech recogniser from Hugging Face, for the voice's language. It needs the `evaluate` extra."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import Any

import soxr
import torch

from stretto.audio.waveform import Samples
from stretto.errors import InputError
from stretto.events import Log
from stretto.text.languages import UNDETERMINED, guess_language, is_mostly_latin, language_of
from stretto.text.settings import TextSettings

log = Log(__name__)

# A CTC model has no language model that could guess a word which was not said clearly, so it is the stricter judge.
DEFAULT_RECOGNISER = "facebook/wav2vec2-base-960h"
MULTILINGUAL_RECOGNISER = "openai/whisper-small"
# A CTC model needs some samples to work on, and hears a first and last word better with room around them.
_MARGIN_SECONDS = 0.1
WHISPER_CODES = {"nb": "no", "jv": "jw", "fil": "tl"}
# Whisper may repeat itself without end on what is not speech.
_TOKENS_PER_SECOND, _MAX_TOKENS = 25, 400


def language_to_score(settings: TextSettings, texts: Sequence[str]) -> str:
    """The voice's language, or else that of the texts."""
    if (language := language_of(settings)) not in ("", UNDETERMINED):
        return language
    guess = guess_language(texts) or language
    if guess == UNDETERMINED or not (guess or is_mostly_latin(" ".join(texts))):
        raise InputError(
            "The voice's language is not known, and is not English. Name it, as in --set text.language=de."
        )
    log.info("The run names no language, so it is scored as '%s'. Set text.language if that is wrong.", guess or "en")
    return guess or "en"


def recogniser_for(language: str) -> str:
    return DEFAULT_RECOGNISER if language == "en" else MULTILINGUAL_RECOGNISER


@contextmanager
def loading(name: str, extra: str) -> Iterator[Any]:
    """Gives the transformers package, and explains a model that cannot be loaded with it."""
    try:
        import transformers
    except ImportError:
        raise InputError(
            f"Recognition needs the transformers package. Install Stretto with its extra: pip install '.[{extra}]'"
        ) from None
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    try:
        yield transformers
    except (OSError, ValueError) as error:
        raise InputError(
            f"{name}: this recogniser cannot be loaded ({str(error).splitlines()[0]}). The first use needs"
            " huggingface.co; without it, give --recogniser a folder that holds the model."
        ) from None


def load_model(name: str) -> tuple[Any, Any]:
    """Its processor, and Whisper or a CTC model."""
    with loading(name, "evaluate") as transformers:
        is_whisper = transformers.AutoConfig.from_pretrained(name).model_type == "whisper"
        kind = transformers.AutoModelForSpeechSeq2Seq if is_whisper else transformers.AutoModelForCTC
        return transformers.AutoProcessor.from_pretrained(name), kind.from_pretrained(name).float().eval()


class Recogniser:
    """Whisper, or any CTC model."""

    def __init__(self, name: str, language: str = "en") -> None:
        if name == DEFAULT_RECOGNISER and language != "en":
            raise _wrong_language(name, language)
        self._processor, self._model = load_model(name)
        self._is_whisper = self._model.config.model_type == "whisper"
        self._prompt = self._whisper_prompt(name, language) if self._is_whisper else {}
        if not self._is_whisper and language != "en":
            log.warning("The voice's language is '%s'. The score means nothing unless %s knows that.", language, name)

    def _whisper_prompt(self, name: str, language: str) -> dict[str, str]:
        code, generation = WHISPER_CODES.get(language, language), self._model.generation_config
        if not getattr(generation, "is_multilingual", True):
            if language != "en":
                raise _wrong_language(name, language)
            return {}
        if f"<|{code}|>" not in getattr(generation, "lang_to_id", {}):
            raise _wrong_language(name, language)
        return {"language": code, "task": "transcribe"}

    @torch.inference_mode()
    def transcribe(self, samples: Samples, sample_rate: int) -> str:
        extractor = self._processor.feature_extractor
        rate = extractor.sampling_rate
        margin = round(_MARGIN_SECONDS * rate)
        padded = torch.nn.functional.pad(torch.from_numpy(soxr.resample(samples, sample_rate, rate)), (margin, margin))
        if not self._is_whisper:
            inputs = self._processor(audio=padded.numpy(), sampling_rate=rate, return_tensors="pt")
            return self._processor.batch_decode(self._model(**inputs).logits.argmax(2))[0]
        is_long = len(padded) > extractor.n_samples  # Whisper hears 30 s at once, and finds its place by timestamps
        whole = {"truncation": False, "padding": "longest"} if is_long else {}
        inputs = extractor(padded.numpy(), sampling_rate=rate, return_tensors="pt", return_attention_mask=True, **whole)
        limit = min(round(_TOKENS_PER_SECOND * (1 + len(padded) / rate)), _MAX_TOKENS)
        tokens = self._model.generate(**inputs, **self._prompt, return_timestamps=is_long, max_new_tokens=limit)
        return self._processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()


def _wrong_language(name: str, language: str) -> InputError:
    return InputError(
        f"{name}: does not know the voice's language, '{language}'. Give --recogniser a model that does, or correct"
        " text.language."
    )
