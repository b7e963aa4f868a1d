"""Coqui TTS's step: its model's own `train_step` and criterion, then clipping and the optimiser.

Both sides compute the same losses: Coqui's extra SSIM and differential losses are off, and its feature matching is
on. It gets Adam where its default is the slower RAdam.
"""

from importlib.metadata import version

import torch

from benchmarks.inputs import HOP, SYMBOLS, random_batch, random_waveforms

_NO_EXTRA_LOSSES = {f"{stage}_{loss}_alpha": 0 for stage in ("decoder", "postnet") for loss in ("diff_spec", "ssim")}


class CoquiSide:
    version = version("coqui-tts")

    @property
    def path(self):
        return "eager, fp32" if self.device == "cpu" else "eager, fp32 with TF32"

    def parameters(self):
        return list(self.model.parameters())


class AcousticSide(CoquiSide):
    def __init__(self, model, device):
        self.model, self.criterion, self.device = model.to(device).train(), model.get_criterion().to(device), device
        self.optimizer = torch.optim.Adam(model.parameters(), 1e-4, weight_decay=1e-6)

    def batch(self, **shape):
        tensors = random_batch(**shape)
        order = tensors[1].argsort(descending=True)  # Tacotron2's encoder needs the longest text first
        tokens, token_counts, mels, frame_counts = (tensor[order] for tensor in tensors)
        r = self.model.config.r
        step_counts = (frame_counts + r - 1) // r
        batch = {
            "text_input": tokens,
            "text_lengths": token_counts,
            "mel_input": mels,
            "mel_lengths": frame_counts,
            "linear_input": torch.randn(*mels.shape[:2], 513) if self.model.config.model == "tacotron" else None,
            "stop_targets": (torch.arange(mels.shape[1] // r) >= step_counts[:, None] - 1).float(),
            "stop_target_lengths": step_counts,
            "speaker_ids": None,
            "d_vectors": None,
        }
        return {name: value if value is None else value.to(self.device) for name, value in batch.items()}

    def loss(self, batch):
        return self.model.train_step(batch, self.criterion)[1]["loss"]

    def step(self, batch):
        loss = self.loss(batch)
        loss.backward()
        torch.nn.utils.clip_grad_norm_(self.parameters(), self.model.config.grad_clip)
        self.optimizer.step()
        self.optimizer.zero_grad()
        return loss.item()


class MbMelGanSide(CoquiSide):
    def __init__(self, device):
        from TTS.vocoder.configs import MultibandMelganConfig
        from TTS.vocoder.models.gan import GAN

        self.model = GAN(MultibandMelganConfig(use_feat_match_loss=True, subband_stft_loss_weight=0.5)).train()
        self.model.to(device)
        self.model.train_disc, self.device = True, device
        self.criteria = [criterion.to(device) for criterion in self.model.get_criterion()]
        self.optimizers = self.model.get_optimizer()

    def batch(self, **shape):
        mels = random_batch(**shape)[2]
        waveforms = random_waveforms(len(mels), mels.shape[1] * HOP)[:, None]
        return {"input": mels.mT.contiguous().to(self.device), "waveform": waveforms.to(self.device)}

    def step(self, batch):
        for index, (criterion, optimizer) in enumerate(zip(self.criteria, self.optimizers, strict=True)):
            optimizer.zero_grad()
            loss = self.model.train_step(batch, criterion, index)[1]["loss"]
            loss.backward()
            optimizer.step()
        return loss.item()


def build(family, device, settings):
    assert not settings, "Coqui runs at its published size"
    torch.set_float32_matmul_precision("highest" if device == "cpu" else "high")  # TF32, as Stretto has
    if family == "mb-melgan":
        torch.backends.cudnn.benchmark = True  # as Stretto has for a vocoder
        return MbMelGanSide(device)
    if family == "glow-tts":
        from TTS.tts.configs.glow_tts_config import GlowTTSConfig
        from TTS.tts.models.glow_tts import GlowTTS

        return AcousticSide(GlowTTS(GlowTTSConfig(num_chars=SYMBOLS, data_dep_init_steps=0)), device)
    options = {"num_chars": SYMBOLS, "attention_norm": "softmax", **_NO_EXTRA_LOSSES}
    if family == "tacotron":
        from TTS.tts.configs.tacotron_config import TacotronConfig
        from TTS.tts.models.tacotron import Tacotron

        return AcousticSide(Tacotron(TacotronConfig(r=2, **options)), device)
    from TTS.tts.configs.tacotron2_config import Tacotron2Config
    from TTS.tts.models.tacotron2 import Tacotron2

    return AcousticSide(Tacotron2(Tacotron2Config(r=1, **options)), device)
