from torch import Tensor, nn

from stretto.audio.settings import AudioSettings
from stretto.model import Output
from stretto.models.attention.model import AttentionModel
from stretto.models.layers import Prenet
from stretto.models.scaler import FeatureScaler
from stretto.models.tacotron.cbhg import Cbhg
from stretto.models.tacotron.settings import TacotronSettings
from stretto.ops.common.mixed_precision import widened
from stretto.ops.common.ragged import length_mask
from stretto.ops.dense.module import Dense
from stretto.ops.tacotron_decoder.module import GruDecoder
from stretto.ops.tacotron_decoder.reference import GruDecoderOptions
from stretto.text.symbols import PAD, Vocabulary


class Tacotron(AttentionModel):
    settings_type = TacotronSettings

    def __init__(self, settings: TacotronSettings, audio: AudioSettings, vocabulary: Vocabulary) -> None:
        super().__init__(settings, audio, vocabulary)
        size, post, bins = settings.encoder_size, settings.postnet_size, audio.fft_size // 2 + 1
        self.embedding = nn.Embedding(len(vocabulary.symbols), 2 * size, padding_idx=PAD)
        self.embedding.weight.data.mul_(0.3)
        self.encoder_prenet = Prenet([2 * size, 2 * size, size], settings.encoder_dropout, bias=True)
        self.encoder = Cbhg(size, size, settings.encoder_bank, size, settings.highways)
        self.prenet = Prenet(
            [self.bands * len(settings.lags(settings.r)), settings.prenet_size, settings.prenet_size // 2],
            settings.prenet_dropout,
            bias=True,
            batch_norm=settings.prenet == "batch_norm",
            always_drop=settings.prenet_dropout_at_synthesis,
        )
        self.decoder = GruDecoder(
            GruDecoderOptions(
                input_size=settings.prenet_size // 2,
                memory_size=self.build_speakers(2 * size),
                size=settings.decoder_size,
                output_size=self.bands * settings.max_r,
                attention=settings.attention_options(),
                stop_dropout=settings.decoder_dropout,
                separate_stop_net=settings.separate_stop_net,
            )
        )
        self.postnet = Cbhg(self.bands, post, settings.postnet_bank, 2 * post, settings.highways)
        self.to_bins = Dense(2 * post, bins)
        self.bin_scaler = FeatureScaler(bins, settings)

    def encode(self, tokens: Tensor, token_counts: Tensor) -> Tensor:
        mask = length_mask(token_counts, tokens.shape[1])
        return self.encoder(self.encoder_prenet(self.embedding(tokens), mask) * mask[..., None], token_counts)

    def refine(self, coarse: Tensor, frame_counts: Tensor) -> Tensor:
        bins = self.to_bins(self.postnet(coarse, frame_counts))
        return widened(bins * length_mask(frame_counts, coarse.shape[1])[..., None])

    def output(self, coarse: Tensor, refined: Tensor) -> Output:
        return Output(self.scaler.restore(coarse), log_magnitudes=self.bin_scaler.restore(refined))
