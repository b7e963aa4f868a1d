"""Rewrite the tables of docs/settings.md from the settings classes. A test checks that the page is current."""

import json
from pathlib import Path

from stretto.models.families import FAMILIES
from stretto.settings import Settings, flatten
from stretto.setup.configure import Source, resolve
from stretto.training.settings import TrainSettings

PAGE = Path(__file__).parent.parent / "docs" / "settings.md"
MARK = "<!-- tools/write_settings_doc.py writes everything below this line. -->\n"
SIZES = ("base", "small", "tiny")


def descriptions(settings: Settings, prefix: str) -> dict[str, str]:
    found = {}
    for name, field in type(settings).model_fields.items():
        value = getattr(settings, name)
        key = f"{prefix}.{name}"
        found |= descriptions(value, key) if isinstance(value, Settings) else {key: field.description}
    return found


def table(header: list[str], rows: list[list[str]]) -> str:
    return "".join(f"| {' | '.join(row)} |\n" for row in [header, ["---"] * len(header), *rows])


def shown(value: object) -> str:
    return f"`{json.dumps(value)}`"


def render() -> str:
    any_run = resolve([])
    common = {"audio": any_run.audio, "text": any_run.text, "data": any_run.data}
    common["train"] = TrainSettings.model_construct()
    defaults = flatten({name: settings.model_dump(mode="json") for name, settings in common.items()})
    meanings = {key: text for name, settings in common.items() for key, text in descriptions(settings, name).items()}
    rows = [[f"`{key}`", shown(defaults[key]), text] for key, text in meanings.items()]
    parts = ["## Every model\n", table(["Key", "Default", "Meaning"], rows)]
    for family in FAMILIES:
        configs = [resolve([Source("", {"family": family, "size": size})]) for size in SIZES]
        values = [flatten(config.tables()) for config in configs]
        rows = []
        for key, text in (descriptions(configs[0].model, "model") | descriptions(configs[0].train, "train")).items():
            like = key.replace("discriminator_optimizer", "optimizer")
            if like not in defaults or any(size[key] != defaults[like] for size in values):
                cells = [
                    shown(size[key]) if size is values[0] or size[key] != values[0][key] else "" for size in values
                ]
                rows.append([f"`{key}`", *cells, "" if like in defaults else text])
        parts += [f"## {family}\n", table(["Key", *SIZES, "Meaning"], rows)]
    return PAGE.read_text().partition(MARK)[0] + MARK + "\n" + "\n".join(parts)


if __name__ == "__main__":
    PAGE.write_text(render())
