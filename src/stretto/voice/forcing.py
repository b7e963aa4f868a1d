"""An acoustic model's mels for a recording, made to keep that recording's timing."""

import torch
from torch import Tensor

from stretto.models.attention.model import AttentionModel
from stretto.models.base import AcousticModel
from stretto.models.glow_tts.model import GlowTts
from stretto.models.glow_tts.synthesis import draw_latents


def forced_log_mel(model: AcousticModel, tokens: Tensor, recorded: Tensor, trained_steps: int) -> Tensor:
    """Log mels of the shape of `recorded` (frames, mel bands), whose text has these token ids."""
    tokens, mels = tokens[None], recorded[None]
    token_counts, frame_counts = torch.tensor([tokens.shape[1]]), torch.tensor([len(recorded)])
    if isinstance(model, AttentionModel):  # each step sees the recording's frames before it
        r = model.settings.r_at(max(trained_steps - 1, 0))
        prediction = model(tokens, token_counts, model.scaler(mels), frame_counts, r)
        return model.spoken(prediction.coarse[0], prediction.refined[0]).log_mel
    assert isinstance(model, GlowTts)
    # It speaks as usual, but with the durations that alignment search finds in the recording.
    durations = model(tokens, token_counts, mels, frame_counts, False).durations[0]
    mean, log_deviation, _ = model.encoder(tokens, mels.new_ones(1, tokens.shape[1], 1))
    latents = draw_latents(mean, log_deviation, durations.long().cumsum(0), model.settings.noise)
    made = model.scaler.restore(model.flow.inverse(latents, torch.ones_like(latents[..., 0], dtype=torch.bool))[0])
    return torch.cat([made, recorded[len(made) :]])  # the last frames may not fill a position of the flow
