"""Glow-TTS's keys."""

from stretto.formats.coqui.optimizers import translate_acoustic_optimizer
from stretto.formats.coqui.versions import Version
from stretto.formats.key_map import KeyMap


def translate_glow_tts(key_map: KeyMap, version: Version) -> None:
    for setting, key, older, width in [
        ("encoder_size", "hidden_channels_enc", "hidden_channels_encoder", 192),
        ("flow_size", "hidden_channels_dec", "hidden_channels_decoder", 192),
        ("duration_size", "hidden_channels_dp", "hidden_channels_duration_predictor", 256),
    ]:
        key_map.copy(f"model.{setting}", older if key_map.has(older) and not key_map.has(key) else key, width)
        key_map.unneeded(f"{key} replaced it", older)
    for setting, key, default in [
        ("encoder_prenet", "use_encoder_prenet", True),
        ("mean_only", "mean_only", True),
        ("duration_dropout", "dropout_p_dp", 0.1),
        ("flow_blocks", "num_flow_blocks_dec", 12),
        ("flow_layers", "num_block_layers", 4),
        ("flow_kernel", "kernel_size_dec", 5),
        ("flow_dilation", "dilation_rate", 1),
        ("flow_dropout", "dropout_p_dec", 0.05),
        ("mixing_group", "num_splits", 4),
        ("squeeze", "num_squeeze", 2),
        ("sigmoid_scale", "sigmoid_scale", False),
        ("noise", "inference_noise_scale", 0.33 if version is Version.MOZILLA else 0.0),
    ]:
        key_map.copy(f"model.{setting}", key, default)
    key_map.put("model.speed", 1 / key_map.positive("length_scale", 1), "length_scale")
    key_map.put("model.round_durations_up", True)
    _encoder(key_map)
    translate_acoustic_optimizer(key_map, version, 1e-3)
    key_map.unneeded("the flow is fitted to one batch before step 1", "data_dep_init_steps", "data_dep_init_iter")
    key_map.unneeded("it follows from the audio settings", "out_channels")
    key_map.unneeded("Glow-TTS never reads it", "r", "loss_masking", "seq_len_norm", "use_gst", "style_wav_for_test")
    key_map.unneeded("alignment is always searched for, as in Coqui", "use_mas")
    if key_map.has_weights:
        key_map.put("train.flat_start_steps", 0)


def _encoder(key_map: KeyMap) -> None:
    table = "encoder_params"
    if key_map.name("encoder_type", "rel_pos_transformer") not in ("rel_pos_transformer", "transformer"):
        key_map.unsupported(
            "the encoder is always a transformer", "encoder_type", *key_map.under(table), changes_model=True
        )
        return
    key_map.agrees("encoder_type")
    # A table that is given replaces the default one whole, and what it lacks is the transformer's own default.
    given = bool(key_map.under(table))
    for setting, key, default in [
        ("encoder_layers", "num_layers", 6),
        ("heads", "num_heads", 2),
        ("feed_forward_size", "hidden_channels_ffn", 768),
        ("feed_forward_kernel", "kernel_size", 1 if given else 3),
        ("encoder_dropout", "dropout_p", 0.0 if given else 0.1),
        ("relative_window", "rel_attn_window_size", 0),
    ]:
        key_map.copy(f"model.{setting}", f"{table}.{key}", default)
    key_map.expect(f"{table}.input_length", None, "attention reaches the whole text")
    key_map.expect(f"{table}.layer_norm_type", "1", "layer norm has an epsilon of 1e-4")
