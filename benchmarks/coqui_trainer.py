"""Coqui's own trainer, on a model of Stretto's sizes. It runs in Coqui's environment, for `benchmarks.arrival`.

Each line of its input is a total of seconds. It trains until then, says the held-out sentences, answers, and waits.
"""

import json
import math
import os
import sys
import time
from itertools import pairwise
from pathlib import Path
from statistics import fmean

import torch
from torch import nn
from trainer import Trainer, TrainerArgs
from TTS.config import BaseAudioConfig, BaseDatasetConfig
from TTS.tts.configs.glow_tts_config import GlowTTSConfig
from TTS.tts.configs.shared_configs import CharactersConfig
from TTS.tts.configs.tacotron2_config import Tacotron2Config
from TTS.tts.datasets import load_tts_samples
from TTS.tts.layers.tacotron.attentions import init_attn
from TTS.tts.layers.tacotron.common_layers import Linear, Prenet
from TTS.tts.layers.tacotron.tacotron2 import ConvBNBlock
from TTS.tts.models import setup_model

_WARM_UP = {"start_factor": 0.02, "total_iters": 50}  # its default of 4,000 steps would outlast the run
_LOSSES_AVERAGED = 50


def common(plan):
    audio = plan["audio"]
    return {
        "audio": BaseAudioConfig(
            **{name: audio[name] for name in ("sample_rate", "fft_size", "hop_length")},
            win_length=audio["window_length"],
            num_mels=audio["mel_bands"],
            mel_fmin=audio["mel_min_hz"],
            mel_fmax=audio["mel_top_hz"],
            do_trim_silence=False,  # the clips come trimmed and levelled, as Stretto trains on them
        ),
        "datasets": [BaseDatasetConfig(formatter="ljspeech", meta_file_train="metadata.csv", path=plan["dataset"])],
        "characters": CharactersConfig(characters=plan["symbols"], punctuations="", pad="_", bos="^", eos="~"),
        "enable_eos_bos_chars": True,
        "text_cleaner": "no_cleaners",
        "out_channels": audio["mel_bands"],
        "batch_size": plan["batch_size"],
        "batch_group_size": 4,
        "lr": plan["lr"],
        "lr_scheduler": "LinearLR",
        "lr_scheduler_params": _WARM_UP,
        "scheduler_after_epoch": False,
        "epochs": 10**6,
        "run_eval": False,
        "save_checkpoints": False,
        "test_delay_epochs": 10**6,
        "plot_step": 10**9,
    }


def glow_tts(sizes, options):
    encoder = {
        "num_layers": sizes["encoder_layers"],
        "num_heads": sizes["heads"],
        "hidden_channels_ffn": sizes["feed_forward_size"],
        "kernel_size": sizes["feed_forward_kernel"],
        "dropout_p": sizes["encoder_dropout"],
        "rel_attn_window_size": sizes["relative_window"] or None,
    }
    config = GlowTTSConfig(
        hidden_channels_enc=sizes["encoder_size"],
        hidden_channels_dec=sizes["flow_size"],
        hidden_channels_dp=sizes["duration_size"],
        num_flow_blocks_dec=sizes["flow_blocks"],
        num_block_layers=sizes["flow_layers"],
        encoder_params=encoder,
        inference_noise_scale=sizes["noise"],
        **options,
    )
    return setup_model(config)


def tacotron2(sizes, options):
    """Its widths are fixed in its code, so its layers are built again at Stretto's."""
    size, r, bands = sizes["encoder_size"], sizes["r"], options["audio"].num_mels
    config = Tacotron2Config(
        r=r,
        decoder_output_dim=bands,
        encoder_in_features=size,
        decoder_in_features=size,
        attention_norm=sizes["attention_norm"],
        prenet_dropout_at_inference=sizes["prenet_dropout_at_synthesis"],
        stopnet_pos_weight=5.0,  # with its default of 0.2, speech seldom ends
        max_decoder_steps=800 // r,
        **{f"{stage}_{loss}_alpha": 0 for stage in ("decoder", "postnet") for loss in ("diff_spec", "ssim")},
        **options,
    )
    model = setup_model(config)
    model.embedding = nn.Embedding(model.embedding.num_embeddings, size, padding_idx=0)
    decoder, query, state = model.decoder, sizes["attention_lstm_size"], sizes["decoder_lstm_size"]
    decoder.query_dim, decoder.decoder_rnn_dim, decoder.prenet_dim = query, state, sizes["prenet_size"]
    decoder.prenet = Prenet(bands, dropout_at_inference=True, out_features=[decoder.prenet_dim] * 2, bias=False)
    decoder.attention_rnn = nn.LSTMCell(decoder.prenet_dim + size, query)
    location = sizes["attention_size"], True, sizes["location_filters"], sizes["location_kernel"]
    decoder.attention = init_attn("original", query, size, *location, False, config.attention_norm, *[False] * 3, 0)
    decoder.decoder_rnn, decoder.linear_projection = nn.LSTMCell(query + size, state), Linear(state + size, bands * r)
    decoder.stopnet[1] = Linear(state + bands * r, 1, init_gain="sigmoid")
    widths = [bands, *[sizes["postnet_size"]] * (sizes["postnet_layers"] - 1)]
    blocks = [ConvBNBlock(*pair, sizes["kernel"], "tanh") for pair in pairwise(widths)]
    model.postnet.convolutions = nn.ModuleList([*blocks, ConvBNBlock(widths[-1], bands, sizes["kernel"])])
    for block in (*model.encoder.convolutions, *model.postnet.convolutions):
        block.dropout.p = sizes["conv_dropout"]
    return model


@torch.no_grad()
def say(model, spelling):
    """Natural log mels (frames, bands)."""
    tokens = torch.tensor([model.tokenizer.text_to_ids(spelling)])
    given = {"x_lengths": torch.tensor([tokens.shape[1]]), "d_vectors": None, "speaker_ids": None}
    decibels = model.ap.denormalize(model.inference(tokens, given)["model_outputs"][0].T.numpy())
    return torch.from_numpy(decibels.T * (math.log(10) / 20)).float()


class Pauses:
    """The trainer's callbacks. The clock runs only while it trains."""

    def __init__(self, plan, answers):
        self._plan, self._answers, self._losses = plan, answers, []
        self._seconds, self._until, self._since = 0.0, 0.0, 0.0

    def wait(self, _):
        if not (line := sys.stdin.readline()):
            os._exit(0)  # the trainer would catch an exit, and save
        self._until, self._since = float(line), time.perf_counter()

    def after_step(self, trainer):
        if (seconds := self._seconds + time.perf_counter() - self._since) < self._until:
            return
        model, self._seconds = trainer.model, seconds
        model.eval()
        torch.save([say(model, each) for each in self._plan["held_out"]], self._plan["mels"])
        model.train()
        weights = sum(parameter.numel() for parameter in model.parameters())
        answer = {"seconds": seconds, "steps": len(self._losses), "weights": weights}
        print(json.dumps(answer | {"loss": fmean(self._losses[-_LOSSES_AVERAGED:])}), file=self._answers, flush=True)
        self.wait(trainer)

    def noting_losses(self, step):
        def noted(*arguments):
            outputs, losses = step(*arguments)
            if losses:  # Glow-TTS has none while it sets its norms from the data
                self._losses.append(losses["loss"].item())
            return outputs, losses

        return noted


def main():
    answers, sys.stdout = sys.stdout, sys.stderr
    path = Path(sys.argv[1])
    plan = json.loads(path.read_text("utf-8"))
    model = {"glow-tts": glow_tts, "tacotron2": tacotron2}[plan["family"]](plan["model"], common(plan))
    samples, _ = load_tts_samples(model.config, eval_split=False)
    pauses = Pauses(plan, answers)
    model.train_step = pauses.noting_losses(model.train_step)
    callbacks = {"on_init_end": pauses.wait, "on_train_step_end": pauses.after_step}
    Trainer(
        TrainerArgs(),
        model.config,
        str(path.with_suffix("")),
        model=model,
        train_samples=samples,
        parse_command_line_args=False,
        callbacks=callbacks,
    ).fit()


if __name__ == "__main__":
    main()
