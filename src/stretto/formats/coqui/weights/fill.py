"""A checkpoint's tensors into the parts of a run."""

from collections.abc import Mapping, Sequence

from torch import nn

from stretto.formats.coqui.weights.checkpoint import CoquiCheckpoint
from stretto.formats.coqui.weights.glow_tts import fill_glow_tts
from stretto.formats.coqui.weights.mb_melgan import fill_discriminator, fill_generator
from stretto.formats.coqui.weights.tacotrons import HELPER_DECODERS, fill_tacotron, fill_tacotron2
from stretto.formats.coqui.weights.transfer import Transfer
from stretto.models.glow_tts.model import GlowTts
from stretto.models.mb_melgan.model import MbMelGan
from stretto.models.tacotron.model import Tacotron
from stretto.models.tacotron2.model import Tacotron2


def fill_parts(
    checkpoint: CoquiCheckpoint, parts: Mapping[str, nn.Module], ids: Mapping[str, int], vocabulary: Sequence[str]
) -> tuple[list[str], list[str]]:
    """`ids` are Stretto's, and `vocabulary` Coqui's. Returns the parts that were filled, and notes for the user."""
    model, filled = parts["model"], ["model"]
    transfer = Transfer(checkpoint, model, "model_g." if isinstance(model, MbMelGan) else "")
    notes = [
        f"Dropped the {name} decoder ({prefix}*): it only helps training, and speech never uses it."
        for prefix, name in HELPER_DECODERS.items()
        if transfer.has(prefix)
    ]
    transfer.keep("scaler.")  # the settings give it
    if isinstance(model, MbMelGan):
        fill_generator(transfer, model.settings)
        second = Transfer(checkpoint, parts["discriminator"], "model_d.")
        if second.has("discriminators.0.layers."):
            fill_discriminator(second, model.settings)
            second.finish()
            filled.append("discriminator")
        else:
            notes.append("The checkpoint has no multi-scale discriminator, so fine-tuning will start a new one.")
    elif isinstance(model, GlowTts):
        transfer.embedding("encoder.embedding.weight", "encoder.emb.weight", ids, vocabulary)
        fill_glow_tts(transfer, model.settings)
    else:
        transfer.embedding("embedding.weight", "embedding.weight", ids, vocabulary)
        transfer.layer("speakers", "speaker_embedding")
        if isinstance(model, Tacotron):
            fill_tacotron(transfer, model)
        else:
            assert isinstance(model, Tacotron2)
            fill_tacotron2(transfer, model)
    transfer.finish()
    return filled, notes
