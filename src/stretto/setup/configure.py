"""A run's settings: the size's defaults, then the stored config, a config file, single keys and flags."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NamedTuple

from stretto.audio.settings import AudioSettings
from stretto.data.dataset import Dataset, load_dataset
from stretto.data.settings import DataSettings
from stretto.errors import InputError
from stretto.files import StrPath
from stretto.formats.documents import parse_document, syntax_of
from stretto.formats.translation import translate
from stretto.models.base import ModelSettings
from stretto.recipes.families import DEFAULT_FAMILY, RECIPES
from stretto.runs.config_file import FORMAT_VERSION, parse_config, read_config_text
from stretto.settings import Layers, Settings, flatten, nearest
from stretto.text.settings import TextSettings
from stretto.text.symbols import SymbolTable
from stretto.training.recipe import Recipe
from stretto.training.settings import LIMITS, TrainSettings

log = logging.getLogger(__name__)


class Source(NamedTuple):
    origin: str  # for error messages
    values: Mapping[str, Any]
    foreign_keys: Mapping[str, str] = {}  # in another toolkit's config, the keys that each setting came from


@dataclass(frozen=True)
class RunConfig:
    family: str
    size: str
    audio: AudioSettings
    text: TextSettings
    data: DataSettings
    model: ModelSettings
    train: TrainSettings

    def tables(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | {
            name: value.model_dump(mode="json") if isinstance(value, Settings) else value
            for name, value in vars(self).items()
        }

    def load_dataset(self, source: StrPath, progress: bool) -> Dataset:
        needs = RECIPES[self.family].needs
        return load_dataset(Path(source), self.audio, self.text, self.data, needs, self.model.frames_needed, progress)

    def build_recipe(self) -> Recipe:
        return RECIPES[self.family](self.model, self.train, self.audio, len(SymbolTable(self.text)))


def section_types(family: str) -> dict[str, type[Settings]]:
    recipe = RECIPES[family]
    common: dict[str, type[Settings]] = {"audio": AudioSettings, "text": TextSettings, "data": DataSettings}
    return common | {"model": recipe.model_settings, "train": recipe.train_settings}


def _file_source(path: Path, accept_unsupported: bool) -> Source:
    text = read_config_text(path)
    if not text.strip():
        raise InputError(f"{path}: is empty. Give a file of settings, or leave out --config.")
    if (syntax := syntax_of(path, text)) == "toml":
        return Source(str(path), parse_config(path, text))
    translation = translate(path, parse_document(path, text, syntax), accept_unsupported)
    log.info("%s: read as a config of %s. 'stretto import' shows what became of each key.", path, translation.toolkit)
    return Source(str(path), translation.settings, translation.origins)


def user_sources(
    config: StrPath | None,
    settings: Mapping[str, Any] | None,
    flags: Mapping[str, Any],
    accept_unsupported: bool = False,
) -> list[Source]:
    sources = [] if config is None else [_file_source(Path(config), accept_unsupported)]
    if sources and sources[0].foreign_keys and flags.get("family") not in (None, sources[0].values["family"]):
        raise InputError(
            f"{config}: describes {sources[0].values['family']}, not {flags['family']}. Leave out --model."
        )
    given = {key: value for key, value in flags.items() if value is not None}
    return [*sources, Source("--set", settings or {}), Source("the options", given)]


def _choice(sources: Sequence[Source], key: str, noun: str, choices: Collection[str], default: str) -> str:
    given = ((source.origin, source.values[key]) for source in reversed(sources) if key in source.values)
    origin, value = next(given, ("", default))
    if not isinstance(value, str) or value not in choices:
        raise InputError(
            f"{origin}: unknown {noun} {value!r}. Did you mean '{nearest(str(value), choices)}'?"
            f" The choices are {', '.join(choices)}."
        )
    return value


def identify(sources: Sequence[Source]) -> tuple[str, str]:
    """The model family and its size."""
    family = _choice(sources, "family", "model", RECIPES, DEFAULT_FAMILY)
    return family, _choice(sources, "size", "size", RECIPES[family].sizes, "base")


def resolve(sources: Sequence[Source]) -> RunConfig:
    try:
        return _resolve(sources)
    except InputError as error:
        # The message speaks of Stretto's settings, which the author of another toolkit's config has never seen.
        words = set(re.findall(r"\w+", str(error))) | set(re.findall(r"\w+(?:\.\w+)+", str(error)))
        hints = [
            f"\n  {setting} comes from {keys} in {source.origin}."
            for source in sources
            for setting, keys in source.foreign_keys.items()
            if setting in words or set(setting.rsplit(".", 1)) <= words
        ]
        raise InputError(str(error) + "".join(hints)) from None


def _resolve(sources: Sequence[Source]) -> RunConfig:
    family, size = identify(sources)
    kinds = section_types(family)
    keys = [key for name, kind in kinds.items() for key in kind.dotted_keys(name)]
    layers = Layers([*keys, "family", "size", "format_version"])
    no_limits = {f"train.{limit}": 0 for limit in LIMITS}
    for origin, values, _ in [Source("defaults", RECIPES[family].sizes[size]), *sources]:
        if no_limits.keys() & flatten(values).keys():  # a later limit replaces an earlier one of any kind
            layers.add(no_limits, origin)
        layers.add(values, origin)
    sections: dict[str, Any] = {name: layers.build(name, kind) for name, kind in kinds.items()}
    config = RunConfig(family, size, **sections)
    if conflict := config.model.conflict_with(config.audio) or config.train.conflict_with(config.model, config.audio):
        raise InputError(f"{layers.last_origin('audio', 'model')}: {conflict}.")
    return config
