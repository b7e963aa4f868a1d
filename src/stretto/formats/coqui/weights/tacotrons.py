"""Where Tacotron's and Tacotron2's tensors go."""

from stretto.formats.coqui.weights.transfer import Transfer
from stretto.models.attention.settings import AttentionModelSettings
from stretto.models.tacotron.cbhg import Cbhg, Highway
from stretto.models.tacotron.model import Tacotron
from stretto.models.tacotron2.model import Tacotron2

HELPER_DECODERS = {"coarse_decoder.": "coarse", "decoder_backward.": "backward"}


def _prenet(transfer: Transfer, ours: str, theirs: str, batch_norm: bool) -> None:
    for index in range(2):
        layer, source = f"{ours}.layers.{index}", f"{theirs}.linear_layers.{index}"
        if batch_norm:
            transfer.normed_layer(
                layer, f"{ours}.norms.{index}", f"{source}.linear_layer", f"{source}.batch_normalization"
            )
        else:
            transfer.layer(layer, f"{source}.linear_layer")


def _attention(transfer: Transfer, settings: AttentionModelSettings, memory_size: int) -> None:
    ours, theirs = "decoder.cell.attention", "decoder.attention"
    transfer.layer(f"{ours}.query", f"{theirs}.query_layer.linear_layer")
    transfer.layer(f"{ours}.keys", f"{theirs}.inputs_layer.linear_layer")
    transfer.layer(f"{ours}.energy", f"{theirs}.v.linear_layer")
    transfer.drop(f"{theirs}.v.linear_layer.bias")  # still there only if a softmax cancels it
    if transfer.has(f"{theirs}.location_layer."):
        transfer.layer(f"{ours}.location_conv", f"{theirs}.location_layer.location_conv1d")
        transfer.layer(f"{ours}.location", f"{theirs}.location_layer.location_dense.linear_layer")
    else:  # adds nothing until it is trained
        transfer.keep(f"{ours}.location.", zeroed=True)
        transfer.keep(f"{ours}.location_conv.")
    if settings.transition_agent:
        weight = transfer.fill(f"{ours}.agent.weight", f"{theirs}.ta.weight")
        weight.copy_(weight.roll(-memory_size, 1))  # Coqui's reads the context first, and Stretto's the query
        transfer.layer(f"{ours}.agent", f"{theirs}.ta")
    elif not settings.forward_attention:
        transfer.drop(f"{theirs}.ta.")


def _cbhg(transfer: Transfer, ours: str, theirs: str, cbhg: Cbhg) -> None:
    layers = [(f"bank.{n}", f"bank_norms.{n}", f"conv1d_banks.{n}") for n in range(len(cbhg.bank))]
    layers += [("narrow", "narrow_norm", "conv1d_projections.0"), ("restore", "restore_norm", "conv1d_projections.1")]
    for conv, norm, source in layers:
        transfer.normed_layer(f"{ours}.{conv}", f"{ours}.{norm}", f"{theirs}.{source}.conv1d", f"{theirs}.{source}.bn")
    first = 0 if isinstance(cbhg.highways[0], Highway) else 1
    if first:
        transfer.layer(f"{ours}.highways.0", f"{theirs}.pre_highway")
    for index in range(first, len(cbhg.highways)):
        transfer.layer(f"{ours}.highways.{index}.value", f"{theirs}.highways.{index - first}.H")
        transfer.layer(f"{ours}.highways.{index}.gate", f"{theirs}.highways.{index - first}.T")
    transfer.layer(f"{ours}.gru.rnn", f"{theirs}.gru")


def fill_tacotron(transfer: Transfer, model: Tacotron) -> None:
    _prenet(transfer, "encoder_prenet", "encoder.prenet", False)
    _cbhg(transfer, "encoder", "encoder.cbhg.cbhg", model.encoder)
    _prenet(transfer, "prenet", "decoder.prenet", model.settings.prenet == "batch_norm")
    _attention(transfer, model.settings, model.decoder.cell.options.memory_size)
    transfer.layer("decoder.cell.attention_gru", "decoder.attention_rnn")
    transfer.layer("decoder.cell.join", "decoder.project_to_decoder_in")
    transfer.layer("decoder.cell.grus", "decoder.decoder_rnns")
    transfer.layer("decoder.cell.projection", "decoder.proj_to_mel")
    transfer.layer("decoder.cell.stop", "decoder.stopnet.linear")
    _cbhg(transfer, "postnet", "postnet.cbhg", model.postnet)
    transfer.layer("to_bins", "last_linear")
    transfer.keep("bin_scaler.")
    transfer.drop(*HELPER_DECODERS)


def fill_tacotron2(transfer: Transfer, model: Tacotron2) -> None:
    for ours, theirs, blocks in [
        ("encoder_convs", "encoder", model.encoder_convs),
        ("postnet", "postnet", model.postnet),
    ]:
        for index in range(len(blocks)):
            block, source = f"{ours}.{index}", f"{theirs}.convolutions.{index}"
            transfer.normed_layer(
                f"{block}.conv", f"{block}.norm", f"{source}.convolution1d", f"{source}.batch_normalization"
            )
    transfer.layer("encoder_lstm.rnn", "encoder.lstm")
    _prenet(transfer, "prenet", "decoder.prenet", model.settings.prenet == "batch_norm")
    _attention(transfer, model.settings, model.decoder.cell.options.memory_size)
    transfer.layer("decoder.cell.attention_lstm", "decoder.attention_rnn")
    transfer.layer("decoder.cell.decoder_lstm", "decoder.decoder_rnn")
    transfer.layer("decoder.cell.projection", "decoder.linear_projection.linear_layer")
    transfer.layer("decoder.cell.stop", "decoder.stopnet.1.linear_layer")
    transfer.drop(*HELPER_DECODERS)
