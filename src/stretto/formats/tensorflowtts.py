"""TensorFlowTTS configs, with or without the keys of its preprocessing file and of a saved config.yml."""

from stretto.errors import InputError
from stretto.formats import shared
from stretto.formats.key_map import KeyMap

_MODELS = {"tacotron2": "tacotron2", "multiband_melgan_generator": "mb-melgan"}
# Its `dataset` key picks a text processor: characters (and whether they are English), or phonemes of its own.
_CHARACTER_DATASETS = {"ljspeech": True, "synpaflex": False, "thorsten": False}
_PHONEME_DATASETS = {"libritts": "en-us", "ljspeechu": "en-us", "baker": "cmn", "kss": "ko", "jsut": "ja"}


def is_tensorflowtts(key_map: KeyMap) -> bool:
    return not key_map.has("model", "generator_model") and (
        key_map.has("model_type", "hop_size", "train_max_steps") or bool(key_map.under("tacotron2_params"))
    )


def translate_tensorflowtts(key_map: KeyMap) -> str:
    guess = "tacotron2" if key_map.under("tacotron2_params") else ""
    model = key_map.name("model_type", guess)
    if model not in _MODELS:
        cause = f"model_type is '{model}', which Stretto lacks" if model else "has no model_type"
        raise InputError(f"{key_map.path}: {cause}. Give the training config of {' or '.join(_MODELS)}.")
    key_map.put("family", _MODELS[model], "model_type")
    _audio(key_map)
    _run(key_map)
    if model == "tacotron2":
        _tacotron2(key_map)
        _tacotron2_training(key_map)
    else:
        _mb_melgan(key_map)
        _mb_melgan_training(key_map)
    return "TensorFlowTTS"


def _audio(key_map: KeyMap) -> None:
    hop = key_map.integer("hop_size", 256)
    # Its recipes pair a hop of 256 with 22,050 Hz and 1,024 samples, and one of 300 with 24 kHz and 1,200 of 2,048.
    rate = key_map.integer("sampling_rate", 24000 if hop == 300 else 22050)
    fft_size = key_map.integer("fft_size", 1024 if hop <= 256 else 1 << (4 * hop - 1).bit_length())
    window = key_map.integer("win_length", fft_size if hop <= 256 or key_map.has("fft_size") else 4 * hop)
    key_map.put("audio.hop_length", hop, "hop_size")
    key_map.put("audio.sample_rate", rate, "sampling_rate")
    key_map.put("audio.fft_size", fft_size, "fft_size")
    key_map.put("audio.window_length", window, "win_length")
    bands = key_map.integer("tacotron2_params.n_mels", key_map.integer("num_mels", 80))
    key_map.put("audio.mel_bands", bands, "num_mels", "tacotron2_params.n_mels")
    key_map.copy("audio.mel_min_hz", "fmin", 80.0)
    key_map.copy("audio.mel_max_hz", "fmax", 7600.0)
    key_map.put("audio.floor", 1e-10)
    trim_db = key_map.number("trim_threshold_in_db", 60) * key_map.flag("trim_silence", True)
    key_map.put("audio.trim_db", trim_db, "trim_silence", "trim_threshold_in_db")
    key_map.put("model.scale_each_band", key_map.flag("use_norm", True), "use_norm")
    key_map.expect("window", "hann", "Stretto's features use a Hann window")
    key_map.expect("global_gain_scale", 1, "clips keep their level", changes_model=False)
    key_map.unneeded("Stretto trims in blocks of 20 ms", "trim_frame_size", "trim_hop_size", "trim_mfa")
    if not key_map.has("fft_size"):
        key_map.warnings.append(
            f"the features are set in its preprocessing file, so the usual ones are assumed: {rate} Hz, a window of"
            f" {window} in an FFT of {fft_size}, and mels from 80 to 7600 Hz. Change them by --set audio.KEY=VALUE."
        )


def _run(key_map: KeyMap) -> None:
    key_map.copy("train.batch_size", "batch_size", 32)
    key_map.copy("train.accumulate", "gradient_accumulation_steps", 1)
    key_map.copy("train.steps", "train_max_steps", 200_000)
    key_map.copy("train.save_every", "save_interval_steps", 5000)
    key_map.copy("train.validate_every", "eval_interval_steps", 500)
    key_map.copy("train.log_every", "log_interval_steps", 200)
    key_map.expect("var_train_expr", None, "every layer is trained", changes_model=False)
    key_map.unneeded(shared.LOADING, "format", "allow_cache")
    key_map.unneeded(shared.BATCHING, "is_shuffle", "use_fixed_shapes", "max_mel_length", "max_char_length")
    key_map.unneeded(shared.LOGGING, "num_save_intermediate_results", "verbose", "version")
    key_map.unneeded(shared.DATASET, "train_dir", "dev_dir")
    key_map.unneeded(shared.OUTPUT, "outdir", "config", "resume")
    key_map.unneeded("--init gives the starting weights", "pretrained")
    precisions = ("mixed_precision", "generator_mixed_precision", "discriminator_mixed_precision")
    key_map.unneeded("--precision chooses, by default for the device", *precisions)


def _tacotron2(key_map: KeyMap) -> None:
    table = "tacotron2_params"
    for setting, key, default in [
        ("r", "reduction_factor", 5),
        ("encoder_size", "encoder_conv_filters", 512),
        ("encoder_layers", "n_conv_encoder", 3),
        ("kernel", "encoder_conv_kernel_sizes", 5),
        ("conv_dropout", "encoder_conv_dropout_rate", 0.5),
        ("embedding_dropout", "embedding_dropout_prob", 0.1),
        ("prenet_size", "prenet_units", 256),
        ("prenet_dropout", "prenet_dropout_rate", 0.5),
        ("attention_lstm_size", "decoder_lstm_units", 1024),
        ("decoder_lstm_size", "decoder_lstm_units", 1024),
        ("attention_size", "attention_dim", 128),
        ("location_filters", "attention_filters", 32),
        ("location_kernel", "attention_kernel", 31),
        ("postnet_layers", "n_conv_postnet", 5),
        ("postnet_size", "postnet_conv_filters", 512),
        ("postnet_dropout", "postnet_dropout_rate", 0.1),
    ]:
        key_map.copy(f"model.{setting}", f"{table}.{key}", default)
    key_map.put("model.separate_stop_net", False)
    width, kernel = key_map.settings["model.encoder_size"], key_map.settings["model.kernel"]
    for key, value, otherwise in [
        ("embedding_hidden_size", width, f"the embedding is as wide as the encoder's convolutions, {width}"),
        ("encoder_lstm_units", width // 2, f"the encoder's LSTM is half as wide as its convolutions, {width // 2}"),
        ("postnet_conv_kernel_sizes", kernel, f"the postnet's kernels are as long as the encoder's, {kernel}"),
        ("encoder_conv_activation", "relu", "the encoder uses ReLU"),
        ("prenet_activation", "relu", "the prenet uses ReLU"),
        ("n_prenet_layers", 2, "the prenet has two layers"),
        ("n_lstm_decoder", 1, "one LSTM follows the attention"),
        ("attention_type", "lsa", "attention is location-sensitive"),
        ("n_speakers", 1, "a voice has one speaker"),
    ]:
        key_map.expect(f"{table}.{key}", value, otherwise)
    key_map.unneeded("layers start as Stretto sets them", f"{table}.initializer_range")
    key_map.unneeded("Stretto's embedding has no layer norm", f"{table}.layer_norm_eps")
    key_map.unneeded("the alphabet comes from the data", f"{table}.vocab_size")

    key = f"{table}.dataset"
    dataset = key_map.name(key, "ljspeech")
    if voice := _PHONEME_DATASETS.get(dataset):
        key_map.put("text.phonemes", voice)
        key_map.unsupported(f"espeak-ng's '{voice}' replaces its text processor", key, changes_model=False)
    else:
        english = _CHARACTER_DATASETS.get(dataset, True)
        key_map.put("text.expand_english", english, key, note="characters, with an alphabet from the data")


def _tacotron2_training(key_map: KeyMap) -> None:
    table, steps = "optimizer_params", key_map.settings["train.steps"]
    key_map.put("train.optimizer.kind", "adamw")
    key_map.put("train.optimizer.betas", [0.9, 0.98])
    key_map.put("train.optimizer.clip_norm", 0.0)
    key_map.copy("train.optimizer.lr", f"{table}.initial_learning_rate", 1e-3)
    key_map.copy("train.optimizer.weight_decay", f"{table}.weight_decay", 1e-3)
    key = f"{table}.warmup_proportion"
    key_map.put("train.optimizer.warmup_steps", int(steps * key_map.number(key, 0.02)), key)
    end, rate = f"{table}.decay_steps", f"{table}.end_learning_rate"
    key_map.put("train.optimizer.schedule", "linear")
    key_map.put("train.optimizer.milestones", [[key_map.integer(end, 150_000), key_map.number(rate, 1e-5)]], end, rate)
    shared.guided_attention(key_map, 1.0, 0.2)

    frames = key_map.integer("mel_length_threshold", 0) * key_map.flag("remove_short_samples", True)
    seconds = frames * key_map.settings["audio.hop_length"] / max(key_map.settings["audio.sample_rate"], 1)
    key_map.put("data.min_seconds", round(seconds, 4), "mel_length_threshold", "remove_short_samples")
    forcing = ("start_schedule_teacher_forcing", "start_ratio_value", "schedule_decay_steps", "end_ratio_value")
    if key_map.integer(forcing[0], steps + 1) <= steps:
        key_map.unsupported("the decoder is always teacher-forced", *forcing, changes_model=False)
    key_map.unneeded("scheduled sampling would start after the last step", *forcing)


def _mb_melgan(key_map: KeyMap) -> None:
    generator, discriminator = (
        f"{network}_params" if key_map.under(f"{network}_params") else f"multiband_melgan_{network}_params"
        for network in ("generator", "discriminator")
    )
    for setting, key, default in [
        ("sub_bands", f"{generator}.out_channels", 4),
        ("kernel", f"{generator}.kernel_size", 7),
        ("channels", f"{generator}.filters", 512),
        ("stack_kernel", f"{generator}.stack_kernel_size", 3),
        ("stack_layers", f"{generator}.stacks", 3),
        ("weight_norm", f"{generator}.is_weight_norm", True),
        ("discriminator_scales", f"{discriminator}.scales", 3),
        ("discriminator_channels", f"{discriminator}.filters", 16),
        ("discriminator_max_channels", f"{discriminator}.max_downsample_filters", 1024),
    ]:
        key_map.copy(f"model.{setting}", key, default)
    key = f"{generator}.upsample_scales"
    key_map.put("model.upsampling", key_map.numbers(key, [8, 4, 2]), key)
    key = f"{discriminator}.downsample_scales"
    key_map.put("model.discriminator_downsampling", key_map.numbers(key, [4, 4, 4, 4]), key)
    for table in (generator, discriminator):
        key_map.expect(f"{table}.use_bias", True, "every convolution has a bias")
        key_map.expect(f"{table}.nonlinear_activation", "LeakyReLU", "the activation is a leaky ReLU")
        key_map.expect(f"{table}.nonlinear_activation_params.alpha", 0.2, "the leaky ReLU's slope is 0.2")
        key_map.expect(f"{table}.padding_type", "REFLECT", "edges are padded by reflection")
        key_map.unneeded("layers start as Stretto sets them", f"{table}.initializer_range", f"{table}.initializer_seed")
    key_map.expect(f"{generator}.use_final_nolinear_activation", True, "the generator ends in tanh")
    key_map.expect(f"{generator}.subbands", key_map.settings["model.sub_bands"], "there is a band for each out_channel")
    filters = (f"{generator}.{key}" for key in ("taps", "cutoff_ratio", "beta"))
    key_map.unneeded("the filter bank is designed for the number of sub-bands", *filters)
    for key, value, otherwise in [
        ("out_channels", 1, "the discriminator gives one score"),
        ("kernel_sizes", [5, 3], "the discriminator's last kernels are 5 and 3 long"),
        ("downsample_pooling", "AveragePooling1D", "scales are made by average pooling"),
        ("downsample_pooling_params.pool_size", 4, "pooling averages 4 samples"),
        ("downsample_pooling_params.strides", 2, "pooling halves the rate"),
    ]:
        key_map.expect(f"{discriminator}.{key}", value, otherwise)
    norm = key_map.settings["model.weight_norm"]
    note = "both networks follow the generator's is_weight_norm"
    key_map.expect(f"{discriminator}.is_weight_norm", norm, note, changes_model=False)


def _mb_melgan_training(key_map: KeyMap) -> None:
    shared.segment(key_map, "batch_max_steps", 8192)
    shared.stft_resolutions(key_map, "fft_lengths", "frame_steps", "frame_lengths")
    key_map.copy("train.adversarial_weight", "lambda_adv", 2.5)
    key_map.copy("train.discriminator_start", "discriminator_train_start_steps", 200_000)
    key_map.put("train.feature_weight", 0.0)
    key_map.unneeded("its Multi-band MelGAN trainer never reads this, so feature matching is off", "lambda_feat_match")
    key_map.unneeded("validation uses the training segment's length", "batch_max_steps_valid")
    key_map.unneeded("a clip shorter than the segment is padded with silence", "remove_short_samples")
    _adam(key_map, "train.optimizer", "generator_optimizer_params")
    _adam(key_map, "train.discriminator_optimizer", "discriminator_optimizer_params")


def _adam(key_map: KeyMap, ours: str, table: str) -> None:
    for key, value in {"kind": "adam", "betas": [0.9, 0.999], "eps": 1e-7, "clip_norm": 0.0}.items():
        key_map.put(f"{ours}.{key}", value)
    key_map.expect(f"{table}.amsgrad", False, "Adam runs without AMSGrad", changes_model=False)
    kind, params = f"{table}.lr_fn", f"{table}.lr_params"
    schedule, first = key_map.name(kind, "PiecewiseConstantDecay"), f"{params}.initial_learning_rate"
    if schedule == "piecewiseconstantdecay":
        steps, values = f"{params}.boundaries", f"{params}.values"
        boundaries, rates = key_map.numbers(steps, []), key_map.numbers(values, [5e-4])
        if len(rates) != len(boundaries) + 1:
            raise key_map.invalid(values, f"Give one more value than {steps} has")
        key_map.put(f"{ours}.lr", rates[0], values)
        key_map.put(f"{ours}.schedule", "piecewise" if boundaries else "constant", kind)
        milestones = [list(pair) for pair in zip(boundaries, rates[1:], strict=True)]
        key_map.put(f"{ours}.milestones", milestones, steps, values)
        return
    key_map.copy(f"{ours}.lr", first, 5e-4)
    steps = f"{params}.decay_steps"
    if schedule == "exponentialdecay":
        rate = f"{params}.decay_rate"
        key_map.put(f"{ours}.schedule", "exponential", kind)
        key_map.put(f"{ours}.decay", key_map.positive(rate, 1) ** (1 / max(key_map.integer(steps, 1), 1)), rate, steps)
        key_map.expect(f"{params}.staircase", False, "the rate falls smoothly", changes_model=False)
    elif schedule == "polynomialdecay":
        rate = f"{params}.end_learning_rate"
        key_map.put(f"{ours}.schedule", "linear", kind)
        key_map.put(f"{ours}.milestones", [[key_map.integer(steps, 1), key_map.number(rate, 1e-4)]], steps, rate)
        key_map.expect(f"{params}.power", 1, "the rate falls in a straight line", changes_model=False)
    else:
        rest = (key for key in key_map.under(params) if key != first)
        key_map.put(f"{ours}.schedule", "constant")
        key_map.unsupported("the learning rate stays constant", kind, *rest, changes_model=False)
