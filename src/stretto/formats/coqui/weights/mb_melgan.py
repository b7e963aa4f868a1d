"""Where Multi-band MelGAN's tensors go."""

from stretto.formats.coqui.weights.transfer import Transfer
from stretto.models.mb_melgan.settings import MbMelGanSettings


def fill_generator(transfer: Transfer, settings: MbMelGanSettings) -> None:
    transfer.layer("layers.1", "layers.1")
    # Each stage is an activation, an upsampling and its residual layers, which Coqui keeps in one module.
    ours = theirs = 2
    for _ in settings.upsampling:
        transfer.layer(f"layers.{ours + 1}", f"layers.{theirs + 1}")
        for index in range(settings.stack_layers):
            layer, stack = f"layers.{ours + 2 + index}", f"layers.{theirs + 2}"
            transfer.layer(f"{layer}.dilated", f"{stack}.blocks.{index}.2")
            transfer.layer(f"{layer}.mix", f"{stack}.blocks.{index}.4")
            transfer.layer(f"{layer}.shortcut", f"{stack}.shortcuts.{index}")
        ours, theirs = ours + 2 + settings.stack_layers, theirs + 3
    transfer.layer(f"layers.{ours + 1}", f"layers.{theirs + 2}")
    transfer.layer("pqmf", "pqmf_layer", {"analysis": "H", "synthesis": "G"})
    transfer.drop("pqmf_layer.updown_filter")


def fill_discriminator(transfer: Transfer, settings: MbMelGanSettings) -> None:
    layers = len(settings.discriminator_downsampling) + 2
    for scale in range(settings.discriminator_scales):
        ours, theirs = f"scales.{scale}", f"discriminators.{scale}.layers"
        for index in range(layers):
            transfer.layer(f"{ours}.layers.{index}", f"{theirs}.{index}.{int(index == 0)}")
        transfer.layer(f"{ours}.score", f"{theirs}.{layers}")
