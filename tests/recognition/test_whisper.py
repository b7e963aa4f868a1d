"""The tuned Whisper against the library's."""

import pytest
import torch
from transformers import WhisperConfig, WhisperForConditionalGeneration

from stretto.ops.common import matmul
from stretto.recognition.whisper import fastest_dtype
from stretto.recognition.whisper_network import Decoding, Network

FRAMES, WATCHED = 30, [(0, 1), (1, 0)]
SIZES = {"layers": 2, "attention_heads": 2, "ffn_dim": 48}


@pytest.mark.parametrize(("dtype", "tolerance"), [(torch.float32, 1e-4), (torch.bfloat16, 0.1)])
@torch.inference_mode()
def test_chances_and_attention_agree_when_a_row_ends_early(dtype, tolerance, monkeypatch):
    if dtype not in (torch.float32, fastest_dtype()):
        monkeypatch.setattr(matmul, "_has_onednn", lambda: False)  # it packs bf16 only where the CPU has it
    torch.manual_seed(0)
    sizes = {f"{side}_{name}": size for side in ("encoder", "decoder") for name, size in SIZES.items()}
    tokens = dict.fromkeys(("pad_token_id", "bos_token_id", "eos_token_id", "decoder_start_token_id"), 0)
    config = WhisperConfig(
        vocab_size=50, d_model=32, max_source_positions=FRAMES, attn_implementation="eager", **sizes, **tokens
    )
    plain = WhisperForConditionalGeneration(config).eval()
    for name, weight in plain.named_parameters():  # the library starts biases at 0 and attention flat
        weight.normal_(float("norm.weight" in name), 0.15)
    weights = plain.state_dict()
    features, text = torch.randn(3, 80, 2 * FRAMES), torch.randint(50, (3, 6))
    expected = plain(features, decoder_input_ids=text, output_attentions=True)
    chances = expected.logits.softmax(2)

    network = Network(lambda name: weights[f"model.{name}"].clone(), config, dtype)
    decoding = Decoding(network, [network.encode(each[None]) for each in features], WATCHED)
    torch.testing.assert_close(decoding.step(text[:, :3]), chances[:, :3], rtol=tolerance, atol=0)
    decoding.keep([0, 2])
    for at in range(3, 6):
        found = decoding.step(text[::2, at : at + 1])[:, 0]
        torch.testing.assert_close(found, chances[::2, at], rtol=tolerance, atol=0)
    attention = sum(expected.cross_attentions[layer][2, head] for layer, head in WATCHED) / len(WATCHED)
    torch.testing.assert_close(decoding.attention(2, FRAMES), attention, rtol=tolerance, atol=0)
