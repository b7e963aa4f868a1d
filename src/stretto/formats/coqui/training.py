"""What every model's config has: the run's length and logging, and the clips."""

import math

from stretto.formats import shared
from stretto.formats.key_map import KeyMap

_UNNEEDED = {
    shared.OUTPUT: "output_path run_name run_description project_name model_name model_description github_branch"
    " commit_hash",
    shared.DATASET: "datasets dataset data_path meta_file_train meta_file_val",
    shared.LOADING: "num_loader_workers num_val_loader_workers num_eval_loader_workers precompute_num_workers use_cache"
    " feature_path compute_linear_spec",
    shared.BATCHING: "batch_group_size shuffle drop_last start_by_longest eval_batch_size",
    shared.LOGGING: "dashboard_logger logger_uri wandb_entity log_model_step plot_step tb_plot_step print_eval"
    " model_param_stats tb_model_param_stats test_delay_epochs test_sentences test_sentences_file",
    shared.DEVICES: "distributed distributed_backend distributed_url cudnn_enable cudnn_deterministic cudnn_benchmark"
    " allow_tf32 use_grad_scaler",
    "the latest checkpoints and the best are always kept": "checkpoint save_checkpoints save_on_interrupt keep_all_best"
    " keep_after save_all_best save_best_after target_loss",
    "--init gives the starting weights, and lists what starts fresh": "reinit_layers restore_path continue_path",
    "this model uses no pitch or energy": "compute_f0 compute_energy f0_cache_path energy_cache_path",
}


def translate_run(key_map: KeyMap) -> None:
    key_map.copy("train.epochs", "epochs", 1000)
    key_map.copy("train.batch_size", "batch_size", 64 if key_map.settings["family"] == "mb-melgan" else 32)
    for setting, key in [
        ("train.log_every", "print_step"),
        ("train.save_every", "save_step"),
        ("train.validate_every", "run_eval_steps"),
        ("train.keep_checkpoints", "save_n_checkpoints"),
        ("train.seed", "training_seed"),
    ]:
        if key_map.get(key) is not None:
            key_map.copy(setting, key, 0)
        key_map.unneeded("it is not set, so Stretto's default applies", key)
    if key_map.has("mixed_precision", "apex_amp_level"):
        mixed = key_map.flag("mixed_precision", bool(key_map.get("apex_amp_level")))
        key_map.put("train.precision", "auto" if mixed else "fp32", "mixed_precision", "apex_amp_level")
    key_map.unneeded("mixed precision takes the type that suits the device", "precision")
    _validation(key_map)
    key_map.expect("use_noise_augment", False, "no noise is added to the clips", changes_model=False)
    for why, keys in _UNNEEDED.items():
        key_map.unneeded(why, *keys.split())
    if key_map.get("model_args") == {}:
        key_map.unneeded("it is empty", "model_args")
    if isinstance(datasets := key_map.get("datasets"), list) and len(datasets) > 1:
        key_map.warn(
            "datasets", f"lists {len(datasets)}, and a run trains on one DATASET; join them in one metadata file"
        )


def _validation(key_map: KeyMap) -> None:
    size, most = "eval_split_size", "eval_split_max_size"
    if not key_map.flag("run_eval", True):
        key_map.put("data.validation_fraction", 0.0, "run_eval")
    elif key_map.get(size) is not None and key_map.number(size, 0) >= 1:
        key_map.put("data.validation_fraction", 0.5, "run_eval", note="no more than this share")
        key_map.copy("data.validation_max_clips", size, 0)
    else:
        key_map.put("data.validation_fraction", key_map.number(size, 0.01), "run_eval", size)
        if key_map.get(most) is not None:
            key_map.copy("data.validation_max_clips", most, 0)
    key_map.unneeded("it sets no limit here", size, most)
    if key_map.flag("run_eval", True):
        _validation_list(key_map)


def _validation_list(key_map: KeyMap) -> None:
    """Mozilla's first configs have the key at their top, and later ones in each of their datasets."""
    datasets, key = key_map.get("datasets"), "meta_file_val"
    first = datasets[0] if isinstance(datasets, list) and datasets and isinstance(datasets[0], dict) else {}
    inner = {str(name).lower(): value for name, value in first.items()}.get(key)
    if name := inner or key_map.text(key, ""):
        if not isinstance(name, str):
            raise key_map.invalid("datasets", f"Give {key} as text in quotes")
        key_map.put("data.validation_list", name, "datasets" if inner else key, note=f"the clips of {key} are held out")
        key_map.put("data.validation_list_optional", True)  # DATASET need not be the one that the config was for


def _limit(key_map: KeyMap, setting: str, key: str, in_samples: bool) -> None:
    if key_map.get(key) is None:
        key_map.unneeded("it sets no limit", key)
        return
    limit = key_map.number(key, 0, infinite=True)
    limit = 0 if limit > 1e12 else max(limit, 0)
    seconds = limit / max(key_map.settings["audio.sample_rate"], 1)
    key_map.put(setting, round(seconds, 4) if in_samples else math.floor(limit), key)


def translate_clips(key_map: KeyMap) -> None:
    """For the models that read text."""
    by_audio = key_map.flag("sort_by_audio_len", False)
    for end in ("min", "max"):
        if key_map.has("min_text_len", "max_text_len", "min_audio_len", "max_audio_len"):
            _limit(key_map, f"data.{end}_characters", f"{end}_text_len", False)
            _limit(key_map, f"data.{end}_seconds", f"{end}_audio_len", True)
            key_map.unneeded(f"{end}_text_len and {end}_audio_len replaced it", f"{end}_seq_len")
        else:
            _limit(key_map, f"data.{end}_{'seconds' if by_audio else 'characters'}", f"{end}_seq_len", by_audio)
    key_map.unneeded("it decides only whether min_seq_len and max_seq_len count samples", "sort_by_audio_len")
    for kind in ("speaker", "language", "length"):
        key_map.expect(f"use_{kind}_weighted_sampler", False, "each clip is seen once an epoch", changes_model=False)
        key_map.unneeded("each clip is seen once an epoch", f"{kind}_weighted_sampler_alpha")
