"""Teacher forcing and synthesis, for a decoder that makes r frames at each step from the frames before."""

from abc import abstractmethod
from typing import ClassVar, NamedTuple

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.audio.settings import AudioSettings
from stretto.errors import InputError
from stretto.model import ExportGraph, Model, Output, Request
from stretto.models.attention.settings import AttentionModelSettings
from stretto.models.layers import Prenet
from stretto.models.scaler import FeatureScaler
from stretto.models.speakers import speaker_offsets
from stretto.ops.common.ragged import length_mask
from stretto.ops.tacotron2_decoder.module import Decoder
from stretto.ops.tacotron_decoder.module import GruDecoder
from stretto.text.symbols import Vocabulary

_CLOSING_TOKENS = 6  # attention may rest on the last sound, ahead of closing quotes, the full stop and the end token


class Prediction(NamedTuple):
    """Features are scaled, and everything is zero at padding."""

    coarse: Tensor  # (batch, frames, mel bands), before the postnet
    refined: Tensor  # after it: mels in Tacotron2, and all frequency bins in Tacotron
    stop_logits: Tensor  # (batch, steps)
    alignments: Tensor  # (batch, steps, tokens)


class AttentionModel(Model):
    takes, gives = "text", "mels"
    rows: ClassVar = {"symbols": ("embedding.weight",), "speakers": ("speakers.weight",)}
    prenet: Prenet
    decoder: Decoder | GruDecoder

    def __init__(self, settings: AttentionModelSettings, audio: AudioSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, audio, vocabulary)
        self.settings, self.bands = settings, audio.mel_bands
        self.scaler = FeatureScaler(audio.mel_bands, settings)

    def build_speakers(self, encoded_size: int) -> int:
        """Returns the width of the memory that the decoder attends to."""
        count, joined = len(self.settings.speakers), self.settings.speaker_size
        self.speakers = speaker_offsets(count, joined or encoded_size)
        return encoded_size + (joined if count else 0)

    def memory(self, tokens: Tensor, token_counts: Tensor, speakers: Tensor | None) -> Tensor:
        encoded = self.encode(tokens, token_counts)
        if self.speakers is None:
            return encoded
        vectors = (self.speakers(speakers)[:, None] * length_mask(token_counts, tokens.shape[1])[..., None]).to(encoded)
        return torch.cat([encoded, vectors], 2) if self.settings.speaker_size else encoded + vectors

    @abstractmethod
    def encode(self, tokens: Tensor, token_counts: Tensor) -> Tensor: ...

    @abstractmethod
    def refine(self, coarse: Tensor, frame_counts: Tensor) -> Tensor: ...

    @abstractmethod
    def output(self, coarse: Tensor, refined: Tensor) -> Output:
        """One clip's scaled features as what a vocoder takes."""

    def _frames_seen(self, mels: Tensor, r: int, first_step: int, steps: int) -> Tensor:
        """The prenet's input (batch, steps, size) for these steps. Frames before the clip are zero."""
        lags = self.settings.lags(r)
        padded = F.pad(mels, (0, 0, max(lags), 0))
        starts = (first_step * r + max(lags) - lag for lag in lags)
        return torch.cat([padded[:, start::r][:, :steps] for start in starts], 2)

    def forward(
        self,
        tokens: Tensor,
        token_counts: Tensor,
        mels: Tensor,
        frame_counts: Tensor,
        r: int,
        speakers: Tensor | None = None,
    ) -> Prediction:
        """Teacher-forced prediction of scaled `mels` (batch, frames, mel bands)."""
        frames = mels.shape[1]
        steps, step_counts = -(-frames // r), (frame_counts + r - 1) // r
        inputs = self.prenet(self._frames_seen(mels, r, 0, steps), length_mask(step_counts, steps))
        decoded = self.decoder(inputs, step_counts, self.memory(tokens, token_counts, speakers), token_counts)
        coarse = decoded.frames[..., : r * self.bands].reshape(-1, steps * r, self.bands)[:, :frames]
        coarse = coarse * length_mask(frame_counts, frames)[..., None]
        return Prediction(coarse, self.refine(coarse, frame_counts), decoded.stop_logits, decoded.alignments)

    def synthesise(self, source: Tensor, request: Request) -> Output:
        settings, cell, tokens = self.settings, self.decoder.cell, source
        r, limit = (
            settings.r_after(request.trained_steps),
            request.max_frames or settings.max_frames_per_token * len(tokens),
        )
        memory = self.memory(tokens[None], tokens.new_tensor([len(tokens)]), request.speakers)
        keys, state = cell.attention.keys(memory), cell.start(memory)
        positions = torch.arange(len(tokens), device=tokens.device)[None]
        visible, one_step = positions >= 0, positions[:, :1] == 0
        coarse, furthest, first_stop = memory.new_zeros(1, 0, self.bands), 0, None
        fault = "The decoder did not stop, and was cut off. Train for longer, or try --set model.windowing=true."
        for step in range(-(-limit // r)):
            if settings.windowing:
                peak = state.attention.weights.argmax()
                visible = (positions >= peak - settings.window_back) & (positions <= peak + settings.window_ahead)
            x = self.prenet(self._frames_seen(coarse, r, step, 1), one_step, request.generator)[:, 0]
            output, stop_logit, state = cell(x, memory, keys, visible, state)
            coarse = torch.cat([coarse, output.view(1, -1, self.bands)[:, :r]], 1)
            furthest = max(furthest, int(state.attention.weights.argmax()))
            # No speech has fewer frames than tokens; a stop before then mistakes opening silence for the end.
            if coarse.shape[1] >= len(tokens) and stop_logit.sigmoid().item() > settings.stop_threshold:
                # A pause sounds like the end too, so the attention must agree.
                if furthest >= len(tokens) - _CLOSING_TOKENS:
                    fault = ""
                    break
                first_stop = first_stop or coarse.shape[1]
        if fault and first_stop:
            coarse = coarse[:, :first_stop]
            fault = (
                "The decoder stopped before the end of the text. Train for longer, or try --set model.windowing=true."
            )
        refined = self.refine(coarse, tokens.new_tensor([coarse.shape[1]]))
        return self.output(coarse[0], refined[0])._replace(fault=fault)

    def teacher_forced(self, tokens: Tensor, recorded: Tensor, request: Request) -> Tensor:
        r, mels = self.settings.r_after(request.trained_steps), self.scaler(recorded[None])
        prediction = self(
            tokens[None], torch.tensor([len(tokens)]), mels, torch.tensor([len(recorded)]), r, request.speakers
        )
        return self.output(prediction.coarse[0], prediction.refined[0]).mels

    def export_graph(self, log_mel_range: tuple[float, float]) -> ExportGraph:
        raise InputError("export is not offered for the Tacotrons, whose decoders loop a frame at a time")
