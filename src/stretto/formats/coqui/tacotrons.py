"""Tacotron's and Tacotron2's keys. Their widths are fixed in Coqui's code, at Stretto's base size."""

from stretto.formats import shared
from stretto.formats.coqui.optimizers import translate_acoustic_optimizer
from stretto.formats.coqui.versions import Version
from stretto.formats.coqui.weights.checkpoint import CoquiCheckpoint
from stretto.formats.key_map import KeyMap


def translate_tacotron(key_map: KeyMap, version: Version, checkpoint: CoquiCheckpoint | None) -> None:
    _reduction(key_map, checkpoint)
    _network(key_map)
    _extras(key_map)
    _losses(key_map, version)
    translate_acoustic_optimizer(key_map, version, 1e-4)


def _reduction(key_map: KeyMap, checkpoint: CoquiCheckpoint | None) -> None:
    r, stages = key_map.integer("r", 2), key_map.rows("gradual_training", 3)
    schedule = [[start, stage_r] for start, stage_r, _ in stages]
    if checkpoint is not None:
        # The layers are sized for the first r, and the weights were last trained at the checkpoint's.
        reached = [stage_r for start, stage_r in schedule if start <= checkpoint.step]
        now = checkpoint.r or (reached[-1] if reached else r)
        r = checkpoint.widest_r(key_map.settings["audio.mel_bands"])
        later = [stage for stage in schedule if stage[0] > checkpoint.step]
        schedule = later if now == r else [[0, now], *later]
    key_map.put("model.r", r, "r")
    key_map.put("model.r_schedule", schedule, "gradual_training")
    if sizes := {size for _, _, size in stages}:
        key_map.put("train.batch_size", min(sizes), "gradual_training", "batch_size", note="the smallest of its stages")


def _network(key_map: KeyMap) -> None:
    tacotron2 = key_map.settings["family"] == "tacotron2"
    prenet = key_map.choice("prenet_type", "original", {"original": "plain", "bn": "batch_norm"})
    key_map.put("model.prenet", prenet, "prenet_type")
    # Before this key existed, the batch-norm prenet had no dropout.
    drops = key_map.flag("prenet_dropout", prenet == "plain" or not key_map.has("lr_decay"))
    key_map.put("model.prenet_dropout", 0.5 if drops else 0.0, "prenet_dropout")
    key_map.copy("model.prenet_dropout_at_synthesis", "prenet_dropout_at_inference", False)
    norm = key_map.choice("attention_norm", "sigmoid", {"sigmoid": "sigmoid", "softmax": "softmax"})
    key_map.put("model.attention_norm", norm, "attention_norm")
    key_map.copy("model.forward_attention", "use_forward_attn", False)
    if key_map.settings["model.forward_attention"]:
        key_map.copy("model.transition_agent", "transition_agent", False)
        note = "model.windowing is Stretto's way to hold attention on course when speaking"
        key_map.expect("forward_attn_mask", False, note, changes_model=False)
    key_map.unneeded("forward attention is off", "transition_agent", "forward_attn_mask")
    windowing = key_map.flag("windowing", False) or key_map.flag("attention_win", False)
    key_map.put("model.windowing", windowing, "windowing", "attention_win")
    key_map.copy("model.separate_stop_net", "separate_stopnet", True)
    key_map.expect("attention_type", "original", "attention is location-sensitive, with forward attention as an option")
    key_map.expect("location_attn", True, "attention always sees its previous weights")
    key_map.expect("stopnet", True, "there is always a stop net")
    key_map.unneeded("only Graves attention has heads", "attention_heads")
    key_map.unneeded("model.max_frames_per_token bounds speech by the text's length", "max_decoder_steps")
    key_map.unneeded("it follows from the audio settings", "out_channels", "decoder_output_dim")
    width = 512 if tacotron2 else 256
    for key in ("encoder_in_features", "decoder_in_features", "embedding_size"):
        key_map.expect(key, width, f"the embedding and the encoder's output are {width} wide")
    if tacotron2:
        key_map.unneeded("only Tacotron has a memory queue", "memory_size")
    else:
        key_map.put("model.memory_frames", max(key_map.integer("memory_size", -1), 0), "memory_size")
        key_map.put("model.stop_threshold", 0.6)


def _extras(key_map: KeyMap) -> None:
    key_map.expect("use_gst", False, "there are no global style tokens")
    key_map.expect("use_capacitron_vae", False, "there is no Capacitron")
    key_map.unneeded("there are no style tokens", "gst", "gst_style_input", "style_wav_for_test")
    key_map.unneeded("there is no Capacitron", "capacitron_vae")
    # These decoders only help the main one to train. The voice is the same model without them.
    for key, decoder in [("double_decoder_consistency", "coarse"), ("bidirectional_decoder", "backward")]:
        note = f"the {decoder} decoder is dropped; speech never uses it, and guided attention helps alignment instead"
        key_map.expect(key, False, note, changes_model=False)
    key_map.unneeded("there is no coarse decoder", "ddc_r")


def _losses(key_map: KeyMap, version: Version) -> None:
    typed = version is not Version.MOZILLA
    key_map.copy("train.loss_masking", "loss_masking", True)
    if not key_map.settings["train.loss_masking"]:
        key_map.warn("loss_masking", "it is off, so time goes on padding; --set train.loss_masking=true saves that")
    key_map.copy("train.stop_positive_weight", "stopnet_pos_weight", 0.2 if version is Version.CURRENT else 10.0)
    if key_map.settings["train.stop_positive_weight"] < 1:
        note = "below 1, it makes the rare last frame count even less, so speech may run on; Stretto's default is 5"
        key_map.warn("stopnet_pos_weight", note)
    shared.guided_attention(key_map, key_map.number("ga_alpha", 5.0 if typed else 0.0), 0.4, "ga_alpha")
    key_map.put("train.coverage", 0.0)
    extras = []
    for stage in ("decoder", "postnet"):
        key_map.copy(f"train.{stage}_weight", f"{stage}_loss_alpha", 0.25 if typed else 1.0)
        extras += [f"{stage}_diff_spec_alpha", f"{stage}_ssim_alpha"]
    extras += ["diff_spec_alpha", "ssim_alpha"]
    if in_use := [key for key in extras if key_map.number(key, 0) > 0]:
        key_map.unsupported("training has no SSIM or differential spectrum loss", *in_use, changes_model=False)
    key_map.unneeded("this loss is off", *extras)
    key_map.expect("seq_len_norm", False, "each frame counts the same, whatever its clip's length", changes_model=False)
