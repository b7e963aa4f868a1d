"""Run in Coqui's environment: a model's training losses and gradients, without dropout."""

import copy
from unittest.mock import patch

import torch


def louden(generator):
    """A new generator is nearly silent, and the toolkits have different floors for silence."""
    for name, parameter in generator.named_parameters():
        if name.endswith("original0"):
            parameter.detach().mul_(1.7)


def _gradients(model, loss, scope=""):
    """Laid out as a checkpoint, so that Stretto's importer can put each where its weight goes."""
    model.zero_grad()
    loss.backward()
    found = {name: value.grad for name, value in model.named_parameters() if value.grad is not None}
    tensors = {name: value for name, value in model.state_dict().items() if name.startswith(scope)}
    return {name: found.get(name, torch.zeros_like(value)).clone() for name, value in tensors.items()}


def _acoustic(model, ids, mel, linear):
    """Coqui's Tacotrons let padding into their convolutions and batch norms, so only Glow-TTS gets a shorter clip."""
    config, frames = model.config, len(mel)
    lengths = [(len(ids), frames), (len(ids) - 5, frames - 14)][: 2 if config.model == "glow_tts" else 1]
    token_counts, frame_counts = torch.tensor(lengths).T
    steps = frames // config.r
    batch = {
        "text_input": torch.tensor(ids) * (torch.arange(len(ids)) < token_counts[:, None]),
        "text_lengths": token_counts,
        "mel_input": mel * (torch.arange(frames) < frame_counts[:, None])[..., None],
        "mel_lengths": frame_counts,
        "linear_input": None if linear is None else linear[None, :frames],
        "stop_targets": (torch.arange(steps) == steps - 1).float()[None],
        "stop_target_lengths": torch.tensor([steps]),
        "speaker_ids": torch.ones_like(token_counts) if config.use_speaker_embedding else None,
        "d_vectors": None,
    }
    if config.model == "glow_tts":
        model.run_data_dep_init = False
        for name, layer in list(model.named_modules()):
            if name.endswith("cond_layer"):  # Stretto's layer for the speaker has no weight norm
                torch.nn.utils.parametrize.remove_parametrizations(layer, "weight")
        names = {"likelihood": "log_mle", "duration": "loss_dur"}
    else:
        config.ga_alpha = 0  # Stretto's guided attention is a mean over steps, and Coqui's over steps and tokens
        for key in ("decoder_diff_spec", "postnet_diff_spec", "decoder_ssim", "postnet_ssim"):
            setattr(config, f"{key}_alpha", 0)
        config.model = config.model.capitalize()  # Coqui gives Tacotron its published L1 loss only under this spelling
        model.decoder.prenet.eval()  # its batch norm would also count a last frame, which no step reads
        names = {"stop": "stopnet_loss"}
    losses = model.train_step(batch, model.get_criterion())[1]
    terms = {ours: losses[theirs].item() for ours, theirs in names.items()} | {"total": losses["loss"].item()}
    return {"lengths": lengths, "losses": {"model": terms}, "gradients": _gradients(model, losses["loss"])}


def _adversarial(model, mel):
    model.config.use_feat_match_loss, model.config.subband_stft_loss_weight, model.train_disc = True, 0.5, True
    # In fp32, rounding alone puts some leaky ReLU's input on the other side of zero, and so changes its slope.
    louden(model.double().model_g)
    waveform = torch.randn(1, 1, 16 * 256).double()
    batch, found = {"input": mel[None, :16].mT.double(), "waveform": waveform}, {"losses": {}, "gradients": {}}
    turns = zip([("discriminator", "model_d."), ("model", "model_g.")], model.get_criterion(), strict=True)
    for index, ((part, scope), criterion) in enumerate(turns):
        loss = model.train_step(batch, criterion.double(), index)[1]["loss"]
        found["losses"][part] = {"total": loss.item()}
        found["gradients"] |= _gradients(model, loss, scope)
    return found | {"waveform": waveform[0]}


@torch.enable_grad()
def training_pass(model, results, frames):
    model, mel = copy.deepcopy(model).train(), results["mel"][:frames]
    with patch("torch.nn.functional.dropout", lambda x, *_, **__: x):
        if model.config.model == "multiband_melgan":
            return _adversarial(model, mel)
        return _acoustic(model, results["ids"][0], mel, results.get("linear"))
