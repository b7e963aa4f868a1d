"""The one table of model families. A checkpoint stores its family's name."""

from dataclasses import dataclass
from pkgutil import resolve_name
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from stretto.model import Model
    from stretto.training.recipe import Recipe


@dataclass(frozen=True)
class Family:
    """Each class is named as "module:NAME" and imported on use, so that speaking loads no training code."""

    model_name: str
    recipe_name: str

    @property
    def model(self) -> "type[Model]":
        return resolve_name(self.model_name)

    @property
    def recipe(self) -> "type[Recipe]":
        return resolve_name(self.recipe_name)


def _in_folder(folder: str, name: str) -> Family:
    return Family(f"stretto.models.{folder}.model:{name}", f"stretto.models.{folder}.recipe:{name}Recipe")


FAMILIES = {
    "source-filter": _in_folder("source_filter", "SourceFilter"),
    "glow-tts": _in_folder("glow_tts", "GlowTts"),
    "tacotron2": _in_folder("tacotron2", "Tacotron2"),
    "tacotron": _in_folder("tacotron", "Tacotron"),
    "source-filter-vocoder": _in_folder("source_filter_vocoder", "SourceFilterVocoder"),
    "mb-melgan": _in_folder("mb_melgan", "MbMelGan"),
}
DEFAULT_FAMILY = "source-filter"


def names(takes: str, gives: str) -> str:
    """The families of one kind, for a message."""
    return " or ".join(
        name for name, each in FAMILIES.items() if (each.model.takes, each.model.gives) == (takes, gives)
    )
