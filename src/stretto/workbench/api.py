"""What the page can ask of a voice. Each public method is a route, and its annotations check the request."""

import io
from typing import Annotated, Any, Literal

import soundfile
from pydantic import Field, NonNegativeInt

from stretto.errors import InputError
from stretto.workbench import listening, prompts, training
from stretto.workbench.adding import batch_folder
from stretto.workbench.checking import Review, revision
from stretto.workbench.clips import Clips
from stretto.workbench.folder import VoiceFolder
from stretto.workbench.processes import KINDS, Job, Workers

Speed = Annotated[float, Field(ge=0.5, le=2)]
Pitch = Annotated[float, Field(ge=-12, le=12)]
Json = dict[str, Any]

_COMPARISONS = 8


class VoiceApi:
    def __init__(self, voice: VoiceFolder, workers: Workers) -> None:
        self.voice, self.clips, self._workers = voice, Clips(voice), workers

    def get_state(self) -> Json:
        voice = self.voice
        jobs = {kind: Job(voice, kind).status() for kind in KINDS}  # first, so that a job that is done shows its work
        runs = training.saved_runs(voice)
        return {
            "language": voice.language,
            "one_speaker": voice.one_speaker,
            "jobs": jobs,
            "dataset": Review(self.clips).summary(),
            "plan": training.plan(voice, self.clips.listing()),
            "runs": [
                {"number": number, "step": step, "fraction": voice.read(f"run-{number}").get("fraction", 0)}
                for number, step in runs.items()
            ],
            "samples": training.samples(voice),
        }

    def post_choices(self, language: str, one_speaker: bool = False) -> None:
        self.voice.choose(language, one_speaker)

    def post_prompt(self, passed: list[str]) -> Json:
        return prompts.next_prompt(self.voice, self.clips.listing(), set(passed))

    def post_text(self, text: str) -> None:
        prompts.use_own_text(self.voice, self.clips.listing(), text)

    def get_clips(
        self, show: Literal["all", "doubtful", "left_out"] = "all", search: str = "", start: NonNegativeInt = 0
    ) -> Json:
        return Review(self.clips).page(show, search, start)

    def post_clip(self, key: str, was: str, text: str | None = None, used: bool | None = None) -> Json:
        self.clips.edit(key, was, text, used)
        return Review(self.clips).rows([key])[0]

    def post_rows(self, keys: list[str]) -> list[Json]:
        return Review(self.clips).rows(keys)

    def get_sound(self, key: str) -> bytes:
        sound = self.clips.recording(key)
        soundfile.write(
            wav := io.BytesIO(), sound.source_samples.clip(-1, 1), sound.source_rate, "PCM_16", format="WAV"
        )
        return wav.getvalue()

    def get_sample(self, folder: str, step: NonNegativeInt | None = None) -> bytes:
        """Without a step, the recording."""
        if folder not in {each["folder"] for each in training.samples(self.voice)}:
            raise InputError("That sample has been replaced by a later one.")
        return (self.voice.runs / folder / ("recording.wav" if step is None else f"step-{step:09d}.wav")).read_bytes()

    def get_listening(self, run: int) -> Json:
        used = self.clips.listing().used
        unseen = {clip["key"] for clip in training.held_out(self.voice, training.saved_run(self.voice, run))}
        keys = sorted(used, key=lambda key: key not in unseen)[:_COMPARISONS]
        return {
            "lexicon": [entry.split(" = ", 1) for entry in listening.lexicon(self.voice)],
            "recordings": [{"key": key, "text": used[key], "held_out": key in unseen} for key in keys],
        }

    def post_word(self, word: str, saying: str, was: str) -> None:
        listening.respell(self.voice, word, saying, was)

    def post_speech(self, run: int, text: str, speed: Speed = 1, pitch: Pitch = 0) -> tuple[bytes, list[str]]:
        return listening.speak(self.voice, run, text, speed, pitch)

    def _start(self, kind: str, **options: Any) -> None:
        self.clips.listing()  # it refuses clips outside the folder, which the job would read
        self._workers.start(Job(self.voice, kind), **options)

    def post_check(self) -> None:
        self._start("check", of=revision(self.voice, self.clips.listing()))

    def post_add(self, batch: str, one_speaker: bool = False) -> None:
        batch_folder(self.voice, batch)
        self._start("add", batch=batch, one_speaker=one_speaker)

    def post_train(self, anew: bool = False) -> None:
        self._start("train", anew=anew)

    def post_export(self, run: int, piper: bool = False, speed: Speed = 1, pitch: Pitch = 0) -> None:
        self._start("export", run=run, piper=piper, speed=speed, pitch=pitch)

    def post_stop(self, kind: Literal["check", "add", "train", "export"]) -> None:
        Job(self.voice, kind).stop()
