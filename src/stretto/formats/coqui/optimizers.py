"""Optimisers and their schedules. `ours` is the table of Stretto's that each goes to."""

from stretto.formats.coqui.versions import Version
from stretto.formats.key_map import KeyMap

_KINDS = ("adam", "adamw", "radam")
_MAX_STAIRS = 64


def translate_optimizer(key_map: KeyMap, ours: str, default: str, default_betas: list[float]) -> None:
    """The defaults are those of the model's config class, for a file that names no optimiser."""
    if not key_map.has("optimizer") and key_map.has("wd"):  # fixed in Mozilla's training scripts
        key_map.put(f"{ours}.kind", "adam" if key_map.has("lr_decay") else "radam")
        key_map.copy(f"{ours}.weight_decay", "wd", 0.0)
        key_map.put(f"{ours}.betas", [0.9, 0.999])
        key_map.put(f"{ours}.eps", 1e-8)
        return
    kind, table = key_map.name("optimizer", default), "optimizer_params"
    if kind not in _KINDS:
        rest = (key for key in key_map.under(table) if not key.endswith((".betas", ".eps", ".weight_decay")))
        key_map.unsupported(f"{default} is used instead", "optimizer", *rest, changes_model=False)
        kind = default
    key_map.put(f"{ours}.kind", kind, "optimizer")
    if key_map.under(table):  # what this lacks is PyTorch's default
        betas, decay = [0.9, 0.999], 0.01 if kind == "adamw" else 0.0
    else:
        betas, decay = default_betas, 0.0 if default == "adamw" else 1e-6
    key_map.put(f"{ours}.betas", key_map.numbers(f"{table}.betas", betas), f"{table}.betas")
    key_map.copy(f"{ours}.weight_decay", f"{table}.weight_decay", decay)
    key_map.copy(f"{ours}.eps", f"{table}.eps", 1e-8)
    key_map.expect(f"{table}.amsgrad", False, "Adam runs without AMSGrad", changes_model=False)
    key_map.unneeded("Stretto's optimiser is always fused", f"{table}.fused", f"{table}.foreach")
    key_map.unneeded("optimizer_params.weight_decay replaced it", "wd")


def translate_schedule(key_map: KeyMap, version: Version, ours: str, key: str, default: str) -> None:
    """`key` names the scheduler. The rate must be set already."""
    table, rate = f"{key}_params", key_map.settings[f"{ours}.lr"]
    name = key_map.name(key, "" if key_map.has(key) else default)
    # Mozilla's scripts advanced every scheduler but the exponential one at each step.
    by_epoch = key_map.flag("scheduler_after_epoch", version is Version.CURRENT or name == "exponentiallr")
    milestones: list[list[float]] = []
    schedule, warmup, keys = "constant", 0, [key]
    if name == "noamlr":
        schedule, warmup = "noam", max(round(key_map.number(f"{table}.warmup_steps", 4000)), 1)
        if by_epoch:
            key_map.warn(
                "scheduler_after_epoch",
                f"the warm-up of {warmup} steps advanced once an epoch, so the rate stayed far too low; Stretto counts"
                " it in steps",
            )
        by_epoch = False
    elif name == "exponentiallr":
        schedule = "exponential"
        key_map.copy(f"{ours}.decay", f"{table}.gamma", 0.999)
    elif name in ("multisteplr", "steplr"):
        keys += [f"{table}.gamma", f"{table}.milestones" if name == "multisteplr" else f"{table}.step_size"]
        if name == "multisteplr":
            starts = sorted(key_map.numbers(keys[2], list(range(100_000, 700_000, 100_000))))
        else:
            starts = [key_map.integer(keys[2], 1) * stair for stair in range(1, _MAX_STAIRS + 1)]
        gamma = key_map.positive(keys[1], 0.1 if key_map.under(table) else 0.5)
        if gamma > 1:
            raise key_map.invalid(keys[1], "Give a factor of 1 or less")
        milestones = [[*pair] for pair in {at: rate * gamma**count for count, at in enumerate(starts, 1)}.items()]
    elif name == "stepwisegraduallr":
        keys.append(f"{table}.gradual_learning_rates")
        milestones = key_map.rows(keys[1], 2)
    elif name:
        key_map.unsupported("the learning rate stays constant", key, *key_map.under(table), changes_model=False)
    if milestones:
        schedule = "piecewise"
        first_change = next((start for start, _ in milestones if start), 0)
        if by_epoch and first_change >= key_map.settings["train.epochs"]:
            note = "the schedule advanced once an epoch, and would never reach its milestones; Stretto counts steps"
            key_map.warn(key, note)
            by_epoch = False
    key_map.put(f"{ours}.schedule", schedule, key)
    key_map.put(f"{ours}.milestones", milestones, *keys[1:])
    warmup_keys = [f"{table}.warmup_steps"] if warmup else []
    key_map.put(f"{ours}.warmup_steps", warmup, *warmup_keys)
    key_map.put(f"{ours}.counted_in", "epochs" if by_epoch and name else "steps", "scheduler_after_epoch")
    key_map.unneeded("a schedule follows the run's own step", f"{table}.last_epoch", f"{table}.verbose")
    if not name:
        key_map.unneeded("there is no scheduler", table)


def translate_acoustic_optimizer(key_map: KeyMap, version: Version, default_rate: float) -> None:
    ours = "train.optimizer"
    translate_optimizer(key_map, ours, "radam", [0.9, 0.998])
    key_map.copy(f"{ours}.lr", "lr", default_rate)
    key_map.put(f"{ours}.clip_norm", max(key_map.number("grad_clip", 5.0), 0.0), "grad_clip")
    switches = ("noam_schedule", "lr_decay")
    if key_map.has("lr_scheduler") or not key_map.has(*switches, "warmup_steps"):
        translate_schedule(key_map, version, ours, "lr_scheduler", "noamlr")
        key_map.unneeded("lr_scheduler replaced it", *switches, "warmup_steps")
    elif key_map.flag("noam_schedule", key_map.flag("lr_decay", not key_map.has(*switches))):
        key_map.put(f"{ours}.schedule", "noam", *switches)
        key_map.copy(f"{ours}.warmup_steps", "warmup_steps", 4000)
    else:
        key_map.put(f"{ours}.schedule", "constant", *switches)
        key_map.put(f"{ours}.warmup_steps", 0)
        key_map.unneeded("the Noam schedule is off", "warmup_steps")
    key_map.unneeded("this schedule is counted in steps", "scheduler_after_epoch")
