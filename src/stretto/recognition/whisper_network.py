"""Whisper's forward pass, tuned for a CPU. Its reference is the model in `transformers`.

That one needs over a gigabyte more to time the words, since it keeps every attention matrix of the encoder.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import Any

import torch
from torch import Tensor
from torch.nn import functional as F

from stretto.ops.common.matmul import FixedLinear

Memory = tuple[Tensor, Tensor]  # keys and values, each (rows, heads, length, head width)


class _Block:
    """Products run in `dtype`. The sum that runs through the blocks, and its norms, stay in fp32."""

    def __init__(self, read: Callable[[str], Tensor], name: str, heads: int, dtype: torch.dtype) -> None:
        self._heads, self._dtype = heads, dtype
        attentions = ["self_attn", "encoder_attn"] if "decoder" in name else ["self_attn"]
        self._norms = {
            part: (read(f"{name}.{part}_layer_norm.weight"), read(f"{name}.{part}_layer_norm.bias"))
            for part in (*attentions, "final")
        }
        self._linears = {
            part: FixedLinear(
                read(f"{name}.{part}.weight").to(dtype),
                None if part.endswith("k_proj") else read(f"{name}.{part}.bias").to(dtype),
            )
            for part in ("fc1", "fc2", *(f"{a}.{kind}_proj" for a in attentions for kind in ("q", "k", "v", "out")))
        }

    def normed(self, x: Tensor, part: str) -> Tensor:
        return F.layer_norm(x, x.shape[-1:], *self._norms[part]).to(self._dtype)

    def heads(self, x: Tensor, part: str) -> Tensor:
        return self._linears[f"{part}_proj"](x).unflatten(2, (self._heads, -1)).transpose(1, 2).contiguous()

    def joined(self, heads: Tensor, attention: str) -> Tensor:
        return self._linears[f"{attention}.out_proj"](heads.transpose(1, 2).flatten(2))

    def feed_forward(self, x: Tensor) -> Tensor:
        return self._linears["fc2"](F.gelu(self._linears["fc1"](self.normed(x, "final"))))


class Network:
    def __init__(self, read: Callable[[str], Tensor], config: Any, dtype: torch.dtype) -> None:
        """`read` gives a weight in fp32, by its name."""

        def layer(name: str) -> tuple[Tensor, Tensor]:
            return read(f"{name}.weight"), read(f"{name}.bias")

        def blocks(side: str, count: int, heads: int) -> list[_Block]:
            return [_Block(read, f"{side}.layers.{n}", heads, dtype) for n in range(count)]

        self.dtype, self.embedding = dtype, read("decoder.embed_tokens.weight").to(dtype)
        self._convolutions = layer("encoder.conv1"), layer("encoder.conv2")
        self._positions, self.positions = (read(f"{side}.embed_positions.weight") for side in ("encoder", "decoder"))
        self._norm, self.norm = layer("encoder.layer_norm"), layer("decoder.layer_norm")
        self._encoder = blocks("encoder", config.encoder_layers, config.encoder_attention_heads)
        self.decoder = blocks("decoder", config.decoder_layers, config.decoder_attention_heads)

    def encode(self, features: Tensor) -> Tensor:
        """From (1, mels, 2 * frames) to (1, frames, width)."""
        x = features
        for stride, weights in enumerate(self._convolutions, 1):
            x = F.gelu(F.conv1d(x, *weights, stride=stride, padding=1))
        x = x.mT.contiguous() + self._positions
        for block in self._encoder:
            normed = block.normed(x, "self_attn")
            queries, keys, values = (block.heads(normed, f"self_attn.{kind}") for kind in "qkv")
            x += block.joined(F.scaled_dot_product_attention(queries, keys, values), "self_attn")
            x += block.feed_forward(x)
        return F.layer_norm(x, x.shape[-1:], *self._norm).to(self.dtype)


class Decoding:
    """Several sounds are decoded in step, because a step's time goes into reading the weights."""

    def __init__(self, network: Network, sounds: Sequence[Tensor], watched: Sequence[Sequence[int]]) -> None:
        """`watched` has the layer and the head of each attention that will be asked for."""
        self._network, self._watched, self._length = network, watched, 0
        self.rows = list(range(len(sounds)))  # the sounds that are still being decoded
        self._sounds: list[list[Memory]] = [
            [(block.heads(sound, "encoder_attn.k"), block.heads(sound, "encoder_attn.v")) for sound in sounds]
            for block in network.decoder
        ]
        self._past: dict[int, Memory] = {}
        self._queries: dict[tuple[int, int], list[Tensor]] = defaultdict(list)  # by layer and sound

    def keep(self, rows: list[int]) -> None:
        if rows != self.rows:
            places = [self.rows.index(row) for row in rows]
            self._past = {layer: (keys[places], values[places]) for layer, (keys, values) in self._past.items()}
            self.rows = rows

    def step(self, tokens: Tensor) -> Tensor:
        """From (rows, count), the chances (rows, count, vocabulary) of what follows. After the first, `count` is 1."""
        network, first = self._network, self._length
        self._length += tokens.shape[1]
        x = network.embedding[tokens] + network.positions[first : self._length]
        for layer, block in enumerate(network.decoder):
            normed = block.normed(x, "self_attn")
            queries, keys, values = (block.heads(normed, f"self_attn.{kind}") for kind in "qkv")
            if first:
                keys, values = (torch.cat(pair, 2) for pair in zip(self._past[layer], (keys, values), strict=True))
            self._past[layer] = keys, values
            x += block.joined(F.scaled_dot_product_attention(queries, keys, values, is_causal=not first), "self_attn")

            queries, heard = block.heads(block.normed(x, "encoder_attn"), "encoder_attn.q"), []
            for row, own in zip(self.rows, queries.split(1), strict=True):
                self._queries[layer, row].append(own)
                heard.append(F.scaled_dot_product_attention(own, *self._sounds[layer][row]))
            x += block.joined(torch.cat(heard), "encoder_attn")
            x += block.feed_forward(x)
        rows = F.layer_norm(x, x.shape[-1:], *network.norm).to(network.dtype).flatten(0, 1)
        # In this order the product is as fast as with a packed copy of the embedding, which would take 160 MB.
        return (network.embedding @ rows.T).T.float().softmax(1).unflatten(0, tokens.shape)

    def attention(self, row: int, frames: int) -> Tensor:
        """(tokens, frames): the watched heads' mean, over the sound's first frames alone."""
        weights = []
        for layer, head in self._watched:
            queries = torch.cat(self._queries[layer, row], 2)[0, head].float()
            keys = self._sounds[layer][row][0][0, head, :frames].float()
            weights.append((queries @ keys.T * keys.shape[1] ** -0.5).softmax(1))
        return torch.stack(weights).mean(0)
