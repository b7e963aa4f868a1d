"""Where Glow-TTS's tensors go."""

from stretto.formats.coqui.weights.transfer import Transfer
from stretto.models.glow_tts.settings import GlowTtsSettings

_NORM = {"weight": "gamma", "bias": "beta"}


def _encoder(transfer: Transfer, settings: GlowTtsSettings) -> None:
    if settings.encoder_prenet:
        transfer.layer("encoder.layers.0.convs", "encoder.prenet.conv_layers")
        transfer.layer("encoder.layers.0.output", "encoder.prenet.proj")
        for index in range(3):
            transfer.layer(f"encoder.layers.0.norms.{index}", f"encoder.prenet.norm_layers.{index}", _NORM)
    for index in range(settings.encoder_layers):
        ours, theirs = f"encoder.layers.{index + settings.encoder_prenet}", "encoder.encoder"
        attention = f"{theirs}.attn_layers.{index}"
        for name in ("query", "key", "value", "output"):
            transfer.layer(f"{ours}.attention.{name}", f"{attention}.conv_{name[0]}")
        transfer.drop(f"{attention}.conv_k.bias")  # the softmax cancels it
        transfer.layer(f"{ours}.attention", attention, {"offset_keys": "emb_rel_k", "offset_values": "emb_rel_v"})
        transfer.layer(f"{ours}.attention_norm", f"{theirs}.norm_layers_1.{index}", _NORM)
        transfer.layer(f"{ours}.widen", f"{theirs}.ffn_layers.{index}.conv_1")
        transfer.layer(f"{ours}.narrow", f"{theirs}.ffn_layers.{index}.conv_2")
        transfer.layer(f"{ours}.feed_forward_norm", f"{theirs}.norm_layers_2.{index}", _NORM)
    transfer.layer("encoder.mean", "encoder.proj_m")
    transfer.layer("encoder.log_deviation", "encoder.proj_s")
    if settings.speakers:
        halves = ["encoder.durations.convs.0.weight", "encoder.durations.speaker.weight"]
        transfer.fill_side_by_side(halves, "encoder.duration_predictor.conv_1.weight")
    for index in range(2):
        transfer.layer(f"encoder.durations.convs.{index}", f"encoder.duration_predictor.conv_{index + 1}")
        transfer.layer(f"encoder.durations.norms.{index}", f"encoder.duration_predictor.norm_{index + 1}", _NORM)
    transfer.layer("encoder.durations.output", "encoder.duration_predictor.proj")


def fill_glow_tts(transfer: Transfer, settings: GlowTtsSettings) -> None:
    _encoder(transfer, settings)
    for index in range(settings.flow_blocks):
        ours = f"flow.blocks.{index}"
        norm, mixing, coupling = (f"decoder.flows.{3 * index + place}" for place in range(3))
        transfer.fill(f"{ours}.mixing.matrix", f"{mixing}.weight")
        transfer.drop(f"{mixing}.weight_inv")
        transfer.layer(f"{ours}.mixing", norm, {"log_scale": "logs"})
        transfer.layer(f"{ours}.coupling.start", f"{coupling}.start")
        transfer.layer(f"{ours}.coupling.end", f"{coupling}.end")
        transfer.layer(f"{ours}.coupling.speaker", f"{coupling}.wn.cond_layer")
        for depth in range(settings.flow_layers):
            branch = "last_skip" if depth == settings.flow_layers - 1 else f"branches.{depth}"
            transfer.layer(f"{ours}.coupling.convs.{depth}", f"{coupling}.wn.in_layers.{depth}")
            transfer.layer(f"{ours}.coupling.{branch}", f"{coupling}.wn.res_skip_layers.{depth}")
    transfer.layer("speakers", "emb_g")
    transfer.keep("symbol_means.")
