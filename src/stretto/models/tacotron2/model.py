from itertools import pairwise

from torch import Tensor, nn

from stretto.audio.settings import AudioSettings
from stretto.model import Output
from stretto.models.attention.model import AttentionModel
from stretto.models.layers import ConvBlock, Prenet
from stretto.models.tacotron2.settings import Tacotron2Settings
from stretto.ops.common.dropout import Dropout
from stretto.ops.common.ragged import length_mask
from stretto.ops.rnn.module import Bidirectional
from stretto.ops.tacotron2_decoder.module import Decoder
from stretto.ops.tacotron2_decoder.reference import DecoderOptions
from stretto.text.symbols import PAD, Vocabulary


class Tacotron2(AttentionModel):
    settings_type = Tacotron2Settings

    def __init__(self, settings: Tacotron2Settings, audio: AudioSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, audio, vocabulary)
        width, kernel, dropout = settings.encoder_size, settings.kernel, settings.conv_dropout
        self.embedding = nn.Embedding(len(vocabulary.symbols), width, padding_idx=PAD)
        self.embedding_dropout = Dropout(settings.embedding_dropout)
        self.encoder_convs = nn.ModuleList(
            ConvBlock(width, width, kernel, "relu", dropout) for _ in range(settings.encoder_layers)
        )
        self.encoder_lstm = Bidirectional("lstm", width, width // 2)
        self.prenet = Prenet(
            [self.bands, settings.prenet_size, settings.prenet_size],
            settings.prenet_dropout,
            bias=False,
            batch_norm=settings.prenet == "batch_norm",
            always_drop=settings.prenet_dropout_at_synthesis,
        )
        self.decoder = Decoder(
            DecoderOptions(
                input_size=settings.prenet_size,
                memory_size=self.build_speakers(width),
                attention_lstm_size=settings.attention_lstm_size,
                decoder_lstm_size=settings.decoder_lstm_size,
                output_size=self.bands * settings.max_r,  # a smaller r uses the first frames
                attention=settings.attention_options(),
                dropout=settings.decoder_dropout,
                separate_stop_net=settings.separate_stop_net,
            )
        )
        sizes = [self.bands, *[settings.postnet_size] * (settings.postnet_layers - 1), self.bands]
        self.postnet = nn.ModuleList(
            ConvBlock(
                inputs, outputs, kernel, "tanh" if depth < settings.postnet_layers else "none", settings.postnet_rate
            )
            for depth, (inputs, outputs) in enumerate(pairwise(sizes), 1)
        )

    def encode(self, tokens: Tensor, token_counts: Tensor) -> Tensor:
        mask = length_mask(token_counts, tokens.shape[1])
        x = self.embedding_dropout(self.embedding(tokens)) * mask[..., None]
        for block in self.encoder_convs:
            x = block(x, mask)
        return self.encoder_lstm(x, token_counts)

    def refine(self, coarse: Tensor, frame_counts: Tensor) -> Tensor:
        residual, mask = coarse, length_mask(frame_counts, coarse.shape[1])
        for block in self.postnet:
            residual = block(residual, mask)
        return coarse + residual

    def output(self, coarse: Tensor, refined: Tensor) -> Output:
        return Output(self.scaler.restore(refined))
