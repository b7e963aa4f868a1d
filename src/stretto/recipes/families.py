"""The recipe of each family."""

from stretto.models.glow_tts.recipe import GlowTtsRecipe
from stretto.models.mb_melgan.recipe import MbMelGanRecipe
from stretto.models.tacotron.recipe import TacotronRecipe
from stretto.models.tacotron2.recipe import Tacotron2Recipe
from stretto.training.recipe import Recipe

RECIPES: dict[str, type[Recipe]] = {
    "glow-tts": GlowTtsRecipe,
    "tacotron2": Tacotron2Recipe,
    "tacotron": TacotronRecipe,
    "mb-melgan": MbMelGanRecipe,
}
DEFAULT_FAMILY = "glow-tts"
