"""What the attention scores mean: aligned, or overdue."""

from collections.abc import Mapping

from stretto.models.attention.recipe import AttentionTraining

# Attention has aligned once every score reaches its mark.
MARKS = {"focus": 0.7, "monotonicity": 0.8, "coverage": 0.7}
_DUE_GUIDED, _DUE_UNGUIDED = 5000, 20_000
_EARLIEST_DUE = 1000
_HIGH_R = 5

Scores = Mapping[str, float]


def scores_in(row: Mapping[str, float]) -> Scores:
    """Empty unless the row is a validation of a model with attention."""
    return {name: row[key] for name in MARKS if (key := f"validation_attention_{name}") in row}


def is_aligned(scores: Scores) -> bool:
    return bool(scores) and all(scores[name] >= mark for name, mark in MARKS.items())


def listed(scores: Scores) -> str:
    return ", ".join(f"{name} {score:.2f}" for name, score in scores.items())


def overdue(scores: Scores, step: int, run_fraction: float, settings: AttentionTraining, r: int) -> str | None:
    """The warning for attention that should have aligned by this step."""
    due = _DUE_GUIDED if settings.guided_attention else _DUE_UNGUIDED
    if is_aligned(scores) or not (step >= due or (step >= _EARLIEST_DUE and run_fraction >= 0.5)):
        return None
    low = ", ".join(f"{name} {scores[name]:.2f} of {mark}" for name, mark in MARKS.items() if scores[name] < mark)
    remedies = ["Check that transcripts match their clips, and cut long silences."]
    if not settings.guided_attention:
        remedies.append("Resume with --set train.guided_attention=0.3 to pull it to the diagonal.")
    if not settings.coverage and scores["coverage"] < MARKS["coverage"]:
        remedies.append("Resume with --set train.coverage=0.3 to stop it skipping tokens.")
    if r < _HIGH_R:
        remedies.append(f"Start a new run with --set model.r={_HIGH_R}, which aligns sooner.")
    remedies.append("Start a new run with --model glow-tts, which needs no attention.")
    return f"Attention has not aligned by step {step:,} ({low}). Try:" + "".join(f"\n  {line}" for line in remedies)
