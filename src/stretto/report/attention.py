"""What the attention scores mean: aligned, or overdue."""

from collections.abc import Mapping

from stretto.training.recipe import Recipe

# Attention has aligned once every score reaches its mark.
MARKS = {"focus": 0.7, "monotonicity": 0.8, "coverage": 0.7}
_EARLIEST_DUE = 1000

Scores = Mapping[str, float]


def scores_in(row: Mapping[str, float]) -> Scores:
    """Empty unless the row is a validation of a model with attention."""
    scores = {name: row[key] for name in MARKS if (key := f"validation_attention_{name}") in row}
    return scores if len(scores) == len(MARKS) else {}


def is_aligned(scores: Scores) -> bool:
    return bool(scores) and all(scores[name] >= mark for name, mark in MARKS.items())


def listed(scores: Scores) -> str:
    return ", ".join(f"{name} {score:.2f}" for name, score in scores.items())


def overdue(scores: Scores, step: int, run_fraction: float, recipe: Recipe, phase: int) -> str | None:
    """The warning for attention that should have aligned by this step."""
    due, remedies = recipe.alignment_advice(scores["coverage"] < MARKS["coverage"], phase)
    if is_aligned(scores) or not (step >= due or (step >= _EARLIEST_DUE and run_fraction >= 0.5)):
        return None
    low = ", ".join(f"{name} {scores[name]:.2f} of {mark}" for name, mark in MARKS.items() if scores[name] < mark)
    remedies.insert(0, "Check that transcripts match their clips, and cut long silences.")
    return f"Attention has not aligned by step {step:,} ({low}). Try:" + "".join(f"\n  {line}" for line in remedies)
