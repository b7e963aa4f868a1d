"""Short configs in each toolkit's format, written for these tests."""

MOZILLA = """{
    // As Mozilla TTS wrote them, with comments: "r": 9
    "model": "Tacotron2",
    "run_description": "Zoë's voice, see http://example.org/*",
    "audio": {
        "num_freq": 1025, "sample_rate": 22050, "frame_length_ms": 50, "frame_shift_ms": 12.5,
        "preemphasis": 0.97, "min_level_db": -100, "ref_level_db": 20, /* a block comment */
        "signal_norm": true, "symmetric_norm": false, "max_norm": 1, "clip_norm": true, "mel_fmax": 8000.0
    },
    "r": 2, "prenet_type": "bn", "use_forward_attn": true, "attention_norm": "softmax",
    "lr": 2e-4, "lr_decay": true, "warmup_steps": 500, "wd": 1e-6, "grad_clip": 1, "epochs": 7,
    "min_seq_len": 4, "max_seq_len": Infinity,
    "text_cleaner": "english_cleaners", "data_path": "/elsewhere/corpus",
}
"""

COQUI = """{
    "model": "glow_tts",
    "audio": {"sample_rate": 16000, "mel_fmax": null, "trim_db": 50},
    "encoder_params": {"kernel_size": 3, "num_layers": 1, "num_heads": 2, "hidden_channels_ffn": 16},
    "hidden_channels_enc": 16, "hidden_channels_dec": 16, "hidden_channels_dp": 16, "num_flow_blocks_dec": 1,
    "add_blank": true, "text_cleaner": "basic_cleaners",
    "min_text_len": 2, "max_text_len": Infinity, "min_audio_len": 1600, "max_audio_len": 160000,
    "optimizer": "AdamW", "optimizer_params": {"betas": [0.8, 0.9]},
    "lr_scheduler": "NoamLR", "lr_scheduler_params": {"warmup_steps": 4000}, "scheduler_after_epoch": true,
    "datasets": [{"formatter": "ljspeech", "path": "/elsewhere/corpus"}]
}
"""

TENSORFLOWTTS = """# Zoë's vocoder
sampling_rate: 22050
hop_size: 256
model_type: "multiband_melgan_generator"
multiband_melgan_generator_params:
    filters: 32
    upsample_scales: [8, 4, 2]
    stacks: 2
multiband_melgan_discriminator_params:
    max_downsample_filters: 32
    downsample_scales: [4, 4]
batch_max_steps: 4096
generator_optimizer_params:
    lr_fn: "PiecewiseConstantDecay"
    lr_params:
        boundaries: [10, 20]
        values: [1e-3, 0.0005, 0.0001]
discriminator_train_start_steps: 1
"""

TENSORFLOWTTS_TACOTRON2 = """model_type: tacotron2
tacotron2_params: {dataset: ljspeech, reduction_factor: 3, embedding_dropout_prob: 0.2, postnet_dropout_rate: 0.1}
optimizer_params: {initial_learning_rate: 0.001, end_learning_rate: 0.0001, decay_steps: 900, warmup_proportion: 0.1}
train_max_steps: 1000
mel_length_threshold: 32
"""

TOML = """# Zoë's settings
family = "tacotron2"
[model]
r = 3
prenet = "batch_norm"
"""
