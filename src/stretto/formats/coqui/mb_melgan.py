"""Multi-band MelGAN's keys. The generator's width and kernels are fixed in Coqui's code, at Stretto's base size."""

from stretto.formats import shared
from stretto.formats.coqui.optimizers import translate_optimizer, translate_schedule
from stretto.formats.coqui.versions import Version
from stretto.formats.key_map import KeyMap


def translate_mb_melgan(key_map: KeyMap, version: Version) -> None:
    _networks(key_map)
    _losses(key_map, version)
    _optimizers(key_map, version)
    shared.segment(key_map, "seq_len", 16384)
    key_map.copy("train.discriminator_start", "steps_to_start_discriminator", 200_000)
    key_map.unneeded("a clip shorter than the segment is padded with silence", "pad_short")
    key_map.unneeded("the generator always makes sub-bands", "use_pqmf")
    key_map.expect("conv_pad", 0, "segments carry no extra frames", changes_model=False)
    key_map.expect("diff_samples_for_g_and_d", False, "both networks train on the same segments", changes_model=False)


def _networks(key_map: KeyMap) -> None:
    key = "generator_model_params.upsample_factors"
    key_map.put("model.upsampling", key_map.numbers(key, [8, 4, 2]), key)
    key_map.copy("model.stack_layers", "generator_model_params.num_res_blocks", 4)
    key_map.unneeded("Coqui builds this generator without reading it", "generator_model_params")
    table = "discriminator_model_params"
    if key_map.name("discriminator_model", "melgan_multiscale_discriminator") != "melgan_multiscale_discriminator":
        note = "the discriminator is always MelGAN's multi-scale one"
        key_map.unsupported(note, "discriminator_model", *key_map.under(table), changes_model=True)
        return
    key_map.agrees("discriminator_model")
    key_map.copy("model.discriminator_channels", f"{table}.base_channels", 16)
    key_map.copy("model.discriminator_max_channels", f"{table}.max_channels", 512)
    key = f"{table}.downsample_factors"
    key_map.put("model.discriminator_downsampling", key_map.numbers(key, [4, 4, 4]), key)


def _losses(key_map: KeyMap, version: Version) -> None:
    sub_band = 0.5 if version is Version.MOZILLA else 0.0
    for setting, switch, on, key, weight in [
        ("full_band_weight", "use_stft_loss", True, "stft_loss_weight", 0.5),
        ("sub_band_weight", "use_subband_stft_loss", True, "subband_stft_loss_weight", sub_band),
        ("adversarial_weight", "use_mse_gan_loss", True, "mse_g_loss_weight", 2.5),
        ("feature_weight", "use_feat_match_loss", False, "feat_match_loss_weight", 108),
    ]:
        key_map.put(f"train.{setting}", key_map.number(key, weight) * key_map.flag(switch, on), switch, key)
    if key_map.flag("use_subband_stft_loss", True) and not key_map.settings["train.sub_band_weight"]:
        note = "it is 0, so the sub-band loss is switched on but trains nothing; try --set train.sub_band_weight=0.5"
        key_map.warn("subband_stft_loss_weight", note)
    if key_map.flag("use_hinge_gan_loss", False):
        key_map.put("train.adversarial_weight", key_map.number("hinge_g_loss_weight", 2.5), "hinge_g_loss_weight")
    key_map.expect("use_hinge_gan_loss", False, "the adversarial loss is least squares", changes_model=False)
    key_map.expect("use_l1_spec_loss", False, "the STFT losses are the only spectral ones", changes_model=False)
    key_map.unneeded("this loss is not used", "hinge_g_loss_weight", "l1_spec_loss_weight", "l1_spec_loss_params")
    shared.stft_resolutions(key_map, "n_ffts", "hop_lengths", "win_lengths")


def _optimizers(key_map: KeyMap, version: Version) -> None:
    listed = isinstance(key_map.get("grad_clip", []), list)
    clips = key_map.numbers("grad_clip", [5, 5]) if listed else [key_map.number("grad_clip", 5)] * 2
    if len(clips) != 2:
        raise key_map.invalid("grad_clip", "Give a limit for the discriminator and one for the generator")
    schedule = "" if version is Version.MOZILLA else "multisteplr"
    for ours, name, clip in [("train.discriminator_optimizer", "disc", clips[0]), ("train.optimizer", "gen", clips[1])]:
        translate_optimizer(key_map, ours, "adamw", [0.8, 0.99])
        key_map.copy(f"{ours}.lr", f"lr_{name}", 1e-4)
        key = "grad_clip" if key_map.has("grad_clip") else f"{name}_clip_grad"
        key_map.put(f"{ours}.clip_norm", max(key_map.number(key, clip) if key != "grad_clip" else clip, 0), key)
        key_map.unneeded("grad_clip replaced it", f"{name}_clip_grad")
        translate_schedule(key_map, version, ours, f"lr_scheduler_{name}", schedule)
    why = "each network has its own rate and schedule"
    key_map.unneeded(why, "lr", "lr_scheduler", "lr_scheduler_params", "noam_schedule")
    key_map.unneeded(why, "warmup_steps_gen", "warmup_steps_disc")
