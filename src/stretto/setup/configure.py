"""A run's settings: the size's defaults, then the stored config, a config file, single keys and flags."""

import logging
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any, NamedTuple

from stretto.audio.settings import AudioSettings
from stretto.data.dataset import Dataset, check_dataset, log_summary
from stretto.data.settings import DataSettings
from stretto.errors import InputError
from stretto.files import StrPath
from stretto.formats.documents import parse_document, syntax_of
from stretto.formats.translation import translate
from stretto.models.base import ModelSettings
from stretto.models.families import DEFAULT_FAMILY, FAMILIES
from stretto.runs.config_file import FORMAT_VERSION, parse_config, read_config_text
from stretto.settings import Layers, Settings, flatten, nearest
from stretto.text.lexicon import with_lexicon_read
from stretto.text.settings import TextSettings
from stretto.text.symbols import SymbolTable, Vocabulary
from stretto.training.recipe import Recipe
from stretto.training.settings import LIMITS, TrainSettings

log = logging.getLogger(__name__)

_FLAG_KEYS = {"model": "family", "size": "size", "speakers": "data.speakers"}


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

    @property
    def recipe_type(self) -> type[Recipe]:
        return FAMILIES[self.family].recipe_type()

    @property
    def vocabulary(self) -> Vocabulary:
        return SymbolTable(self.text).vocabulary._replace(speakers=self.model.speaker_names())

    def changed(self, section: str, **values: Any) -> "RunConfig":
        return replace(self, **{section: getattr(self, section).model_copy(update=values)})

    def tables(self) -> dict[str, Any]:
        return {"format_version": FORMAT_VERSION} | {
            name: value.model_dump(mode="json") if isinstance(value, Settings) else value
            for name, value in vars(self).items()
        }

    def check_dataset(self, source: StrPath, progress: bool) -> Dataset:
        needs = self.recipe_type.needs
        return check_dataset(Path(source), self.audio, self.text, self.data, needs, self.model.frames_needed, progress)

    def load_dataset(self, source: StrPath, progress: bool) -> Dataset:
        log_summary(dataset := self.check_dataset(source, progress))
        return dataset

    def build_recipe(self) -> Recipe:
        return self.recipe_type(self.model, self.train, self.audio, self.vocabulary)


def section_types(family: str) -> dict[str, type[Settings]]:
    model = FAMILIES[family]
    common: dict[str, type[Settings]] = {"audio": AudioSettings, "text": TextSettings, "data": DataSettings}
    return common | {"model": model.settings_type, "train": model.recipe_type().train_settings}


def _file_source(path: Path, accept_unsupported: bool) -> Source:
    text = read_config_text(path)
    if not text.strip():
        raise InputError(f"{path}: is empty. Give a file of settings, or leave out --config.")
    if (syntax := syntax_of(path, text)) == "toml":
        return Source(str(path), with_lexicon_read(parse_config(path, text), path.parent))
    translation = translate(path, parse_document(path, text, syntax), accept_unsupported)
    log.info("%s: read as a config of %s. 'stretto import' shows what became of each key.", path, translation.toolkit)
    return Source(str(path), translation.settings, translation.origins)


def user_sources(
    config: StrPath | None, settings: Mapping[str, Any] | None, accept_unsupported: bool, **flags: Any
) -> list[Source]:
    """`flags` are the command's options. Most are the `train` settings of the same name."""
    given = {_FLAG_KEYS.get(name, f"train.{name}"): value for name, value in flags.items() if value is not None}
    sources = [] if config is None else [_file_source(Path(config), accept_unsupported)]
    if sources and sources[0].foreign_keys and given.get("family") not in (None, family := sources[0].values["family"]):
        raise InputError(f"{config}: describes {family}, not {given['family']}. Leave out --model.")
    return [*sources, Source("--set", with_lexicon_read(settings or {})), Source("the options", given)]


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
    family = _choice(sources, "family", "model", FAMILIES, DEFAULT_FAMILY)
    return family, _choice(sources, "size", "size", FAMILIES[family].recipe_type().sizes, "base")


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
    layers = Layers(section_types(family), "family", "size", "format_version")
    no_limits = {f"train.{limit}": 0 for limit in LIMITS}
    defaults = dict(FAMILIES[family].recipe_type().sizes[size])
    no_warmup = any(flatten(source.values).get("train.optimizer.warmup_steps") == 0 for source in sources)
    if no_warmup and defaults.get("train.optimizer.schedule") == "noam":  # which has no meaning without one
        del defaults["train.optimizer.schedule"]
    for origin, values, _ in [Source("defaults", defaults), *sources]:
        if no_limits.keys() & flatten(values).keys():  # a later limit replaces an earlier one of any kind
            layers.add(no_limits, origin)
        layers.add(values, origin)
    config = RunConfig(family, size, **layers.build())
    if conflict := config.model.conflict_with(config.audio) or config.train.conflict_with(config.model, config.audio):
        raise InputError(f"{layers.last_origin('audio', 'model')}: {conflict}.")
    return config
