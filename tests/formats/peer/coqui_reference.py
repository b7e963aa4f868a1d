"""Run in Coqui's environment. For each case, save a config, a checkpoint and what Coqui computes from them."""

import json
import sys
from pathlib import Path

import numpy as np
import torch
from coqui_training import training_pass
from trainer.io import save_model
from TTS.config import load_config
from TTS.tts.models import setup_model
from TTS.tts.utils.text.tokenizer import TTSTokenizer
from TTS.utils.audio import AudioProcessor
from TTS.vocoder.models.gan import GAN

FRAMES = 48


def disturb(model):
    """A new model's zeros and ones would hide a tensor that went to the wrong place."""
    for name, tensor in model.state_dict().items():
        if tensor.is_floating_point() and "pqmf" not in name:
            if name.endswith(("original0", "running_var")):
                tensor.mul_(torch.rand_like(tensor) / 2 + 0.8)
            elif tensor.min() == tensor.max():
                tensor.add_(torch.randn_like(tensor) * (0.01 if name.endswith("end.weight") else 0.05))
            if name.endswith("gamma"):
                tensor.add_(0.7)
            if name.endswith(("stopnet.1.linear_layer.bias", "stopnet.linear.bias")):
                tensor.sub_(8)
            if name.endswith("duration_predictor.proj.bias"):
                tensor.add_(1.2)


def write_statistics(config, samples):
    config.audio.signal_norm = False
    mel = AudioProcessor(config.audio).melspectrogram(samples)
    config.audio.signal_norm = True
    statistics = {"mel_mean": mel.mean(1), "mel_std": mel.std(1).astype(np.float64), "audio_config": {}}
    np.save(config.audio.stats_path, statistics | {"linear_mean": np.zeros(513), "linear_std": np.ones(513)})


def second_speaker(model):
    return {"d_vectors": None, "speaker_ids": torch.tensor([1]) if model.config.use_speaker_embedding else None}


def tacotron(model, tokens, mel):
    if model.config.gradual_training:  # as the trainer does at a later stage
        model.config.r = model.config.gradual_training[1][1]
        model.decoder.set_r(model.config.r)
    forced = model(tokens, torch.tensor([tokens.shape[1]]), mel, torch.tensor([FRAMES]), second_speaker(model))
    model.decoder.max_decoder_steps = -(-tokens.shape[1] // model.config.r) - (model.config.model == "tacotron")
    kept = {key: forced[key] for key in ("decoder_outputs", "model_outputs", "alignments", "stop_tokens")}
    return kept | {"spoken": model.inference(tokens, second_speaker(model))["model_outputs"]}


def glow_tts(model, tokens, mel):
    counts = torch.tensor([tokens.shape[1]])
    forced = model(tokens, counts, mel, torch.tensor([FRAMES]), second_speaker(model))
    spoken = model.inference(tokens, {"x_lengths": counts} | second_speaker(model))["model_outputs"]
    return {key: forced[key] for key in ("z", "logdet", "durations_log", "alignments")} | {"spoken": spoken}


def mb_melgan(model, mel, samples):
    made = model.model_g.pqmf_synthesis(model.model_g(mel.mT))
    scores = model.model_d(samples)[0]
    return {"made": made, "bands": model.model_g.pqmf_analysis(samples), "scores": torch.cat(scores, 2)}


def run_case(folder, job):
    torch.manual_seed(0)
    config = load_config(folder / "config.json")
    if config.audio.stats_path:
        config.audio.stats_path = str(folder / "scale_stats.npy")
        write_statistics(config, np.random.default_rng(0).normal(size=9999) * np.linspace(0.01, 0.3, 9999))
    processor = AudioProcessor(config.audio)
    samples = processor.load_wav(job["wav"])
    results = {"mel": torch.from_numpy(processor.melspectrogram(samples).T.copy())}
    mel = results["mel"][None, :FRAMES].contiguous()
    if config.model == "multiband_melgan":
        model = GAN(config).eval()
        disturb(model)
        results["samples"] = torch.tensor(samples[:4096], dtype=torch.float32)[None, None]
        results |= mb_melgan(model, mel, results["samples"])
    else:
        tokenizer, config = TTSTokenizer.init_from_config(config)
        language = config.datasets[0].language if config.datasets else ""
        results["ids"] = [tokenizer.text_to_ids(text, language) for text in job["texts"]]
        if not (folder / "text-only").exists():
            model = setup_model(config).eval()
            config = model.config
            disturb(model)
            config.save_json(folder / "config.json")
            run = glow_tts if config.model == "glow_tts" else tacotron
            results |= run(model, torch.tensor(results["ids"][:1]), mel)
            if config.model == "tacotron":
                results["linear"] = torch.from_numpy(processor.spectrogram(samples).T.copy())
    if config.model == "multiband_melgan" or (folder / "text-only").exists():
        config.save_json(folder / "config.json")
    if not (folder / "text-only").exists():
        state = {}
        if config.model == "multiband_melgan":  # its scheduler's state holds a Counter
            optimizers = model.get_optimizer()
            state = {"optimizer": optimizers, "scheduler": model.get_scheduler(optimizers)}
        save_model(config, model, folder / "checkpoint.pth", current_step=1234, epoch=5, **state)
    if folder.name in job["trained"]:
        results["training"] = training_pass(model, results, FRAMES)
    torch.save(results, folder / "expected.pt")


def read_texts(root, settings, texts):
    (root / "reading.json").write_text(json.dumps(settings))
    tokenizer, config = TTSTokenizer.init_from_config(load_config(root / "reading.json"))
    return [tokenizer.text_to_ids(text, config.datasets[0].language) for text in texts]


if __name__ == "__main__":
    root = Path(sys.argv[1])
    job = json.loads((root / "job.json").read_text())
    readings = {name: read_texts(root, settings, job["hard"]) for name, settings in job["readings"].items()}
    (root / "readings.json").write_text(json.dumps(readings))
    with torch.no_grad():
        for case in sorted(root.glob("*/config.json")):
            run_case(case.parent, job)
