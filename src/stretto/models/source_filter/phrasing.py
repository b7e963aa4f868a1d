"""What punctuation says about each token: where it stands in its clause, and whether that is a question."""

import unicodedata

import torch
from torch import Tensor, nn

from stretto.text.symbols import Vocabulary

MARKS = ".,?!"  # every voice can say these, even if its transcripts lack them
FEATURES = 7
_QUESTIONS = "?？؟፧\u037e"
_STOPS, _COMMAS = "！!։።۔॥।。.", "؛；;：:،、，,"  # from the least to the most usual
_CLAUSE_ENDS = _STOPS + _COMMAS + _QUESTIONS + "…"
_FAR = 1000
_RISE_TOKENS = 9  # about two syllables


class Phrasing(nn.Module):
    ends_clause: Tensor
    asks: Tensor
    may_pause: Tensor
    seen: Tensor

    def __init__(self, vocabulary: Vocabulary) -> None:
        super().__init__()
        symbols = vocabulary.symbols
        kinds = {
            "ends_clause": [len(symbol) == 1 and symbol in _CLAUSE_ENDS for symbol in symbols],
            "asks": [len(symbol) == 1 and symbol in _QUESTIONS for symbol in symbols],
            "may_pause": [len(symbol) > 1 or unicodedata.category(symbol)[0] in "PZ" for symbol in symbols],
        }
        for name, flags in kinds.items():
            self.register_buffer(name, torch.tensor(flags), persistent=False)
        self.register_buffer("seen", torch.zeros(len(symbols)))  # above 0 once a symbol has been trained on
        # For each of the marks, the ids that may stand in for it. The last that was trained on wins.
        likenesses = {
            mark: ("end", " ", *(_COMMAS if mark in _COMMAS else _STOPS)) for mark in MARKS if mark in symbols
        }
        self._stand_ins = {
            symbols.index(mark): [symbols.index(other) for other in others if other in symbols and other != mark]
            for mark, others in likenesses.items()
        }

    def learn(self, tokens: Tensor, mask: Tensor) -> None:
        self.seen.scatter_reduce_(0, tokens.flatten(), mask.flatten().to(self.seen.dtype), "amax")

    def trained_tokens(self, tokens: Tensor) -> Tensor:
        """A mark that the transcripts lacked is read as the nearest that they had. Its clause keeps its own kind."""
        own = read = torch.arange(len(self.seen), device=tokens.device)
        for mark, others in self._stand_ins.items():
            for other in others:
                read = torch.where((own == mark) & (self.seen[mark] == 0) & (self.seen[other] > 0), other, read)
        return read[tokens]

    def forward(self, tokens: Tensor, mask: Tensor) -> tuple[Tensor, Tensor]:
        """Features (batch, tokens, FEATURES), and how far each token is into a question's final rise, from 0 to 1."""
        places, real = torch.arange(tokens.shape[1], device=tokens.device), mask[..., 0] > 0
        ahead, counts = places - places[:, None], mask.sum(1)

        def distance(flags: Tensor, offsets: Tensor) -> Tensor:
            unflagged = (~(flags & real)).to(mask.dtype) * _FAR
            return torch.maximum(torch.where(offsets >= 0, offsets, _FAR).to(mask.dtype), unflagged[:, None]).amin(2)

        ends, left = self.ends_clause[tokens], (counts - 1 - places).clamp(min=0)
        to_end, to_question = torch.minimum(distance(ends, ahead), left), distance(self.asks[tokens], ahead)
        since_end = torch.minimum(distance(ends, -ahead - 1), places.to(mask.dtype))
        asking = (to_question <= to_end).to(mask.dtype)
        nearness = [(-each / scale).exp() for each in (to_end, since_end, left) for scale in (8, 30)]
        features = torch.stack([*nearness[:-1], places / counts, asking * nearness[1]], 2)
        # The token that ends the text stays as high as the question mark before it.
        after = (distance(self.asks[tokens], -ahead) <= 2) & (left <= 1)
        return features, torch.maximum(asking * (1 - to_question / _RISE_TOKENS).clamp(min=0), after.to(mask.dtype))
