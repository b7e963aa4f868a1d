"""A model with a table of speaker embeddings, and the names of its rows."""

from collections.abc import Mapping
from pathlib import Path, PureWindowsPath

from stretto.errors import InputError
from stretto.formats.coqui.weights.checkpoint import CoquiCheckpoint, load_plain
from stretto.formats.documents import parse_document
from stretto.formats.key_map import KeyMap
from stretto.runs.config_file import read_config_text

_NAMING_KEYS = ("speakers", "speakers_file", "num_speakers")
_OTHER_KEYS = (
    "languages language_ids_file speaker_embedding_dim d_vector_file d_vector_dim c_in_channels"
    " external_speaker_embedding_file _supports_cloning"
)
_TABLES = ("emb_g.weight", "speaker_embedding.weight")
_ATTENTION_KEYS = "decoder.attention.inputs_layer.linear_layer.weight"


def _names_in(path: Path) -> list[str]:
    ids = parse_document(path, read_config_text(path), "json") if path.suffix == ".json" else load_plain(path)
    if not isinstance(ids, Mapping) or set(map(str, ids.values())) != set(map(str, range(len(ids)))):
        raise InputError(f"{path}: does not give each speaker's name a number from 0. Give Coqui's own speakers file.")
    return sorted(map(str, ids), key=lambda name: int(ids[name]))


def _names(key_map: KeyMap, checkpoint: CoquiCheckpoint, rows: int) -> list[str]:
    listed, named = key_map.get("speakers", []), key_map.text("speakers_file", "")
    if not isinstance(listed, list):
        raise key_map.invalid("speakers", "Give a list of names")
    # The config has the path on the machine that trained it, and a download has the file beside the config.
    files = [PureWindowsPath(named).name, "speakers.json", "speakers.pth"]
    places = [folder / name for folder in (key_map.path.parent, checkpoint.path.parent) for name in files]
    found = next((path for path in (*places, Path(named)) if path.is_file()), None)
    if not (listed or found):
        key_map.warn("speakers_file", f"no file of names lies beside the config, so the speakers are 0 to {rows - 1}")
        return [str(row) for row in range(rows)]
    names = _names_in(found) if found and not listed else [str(name) for name in listed]
    if len(names) != rows:
        raise InputError(
            f"{key_map.path if listed else found}: names {len(names)} speakers, and {checkpoint.path} has {rows}. Give"
            " the files that were saved together."
        )
    return names


def translate_speakers(key_map: KeyMap, checkpoint: CoquiCheckpoint | None) -> None:
    for key in ("use_d_vector_file", "use_external_speaker_embedding_file"):
        key_map.expect(key, False, "speakers are learnt by name, with use_speaker_embedding, and not from d-vectors")
    key_map.expect("use_language_embedding", False, "a voice has one language")
    if key_map.flag("use_speaker_embedding", False):
        _translate_table(key_map, checkpoint)
    else:
        key_map.agrees("use_speaker_embedding")
        if key_map.integer("num_speakers", 1) > 1:
            note = "use_speaker_embedding is off, so nothing tells the speakers apart; train with --speakers"
            key_map.unsupported(note, "num_speakers", changes_model=True)
        key_map.unneeded("this voice has one speaker", *_NAMING_KEYS)
    key_map.unneeded("this model does not use it", *_OTHER_KEYS.split())


def _translate_table(key_map: KeyMap, checkpoint: CoquiCheckpoint | None) -> None:
    key_map.put("data.speakers", True, "use_speaker_embedding")
    family, size = key_map.settings["family"], key_map.integer("speaker_embedding_dim", 512)
    if checkpoint is None:
        key_map.unneeded("the dataset names the speakers", *_NAMING_KEYS)
    else:
        name, rows = checkpoint.rows(*_TABLES)
        key_map.put("model.speakers", _names(key_map, checkpoint, rows), *_NAMING_KEYS)
        if family != "glow-tts":  # its shapes say whether the vector is joined to the encoder's output, or added
            memory = checkpoint.tensors[checkpoint.rows(_ATTENTION_KEYS)[0]].shape[1]
            size = checkpoint.tensors[name].shape[1] * (memory > (512 if family == "tacotron2" else 256))
    if family != "glow-tts":
        key_map.put("model.speaker_size", size, "speaker_embedding_dim")
