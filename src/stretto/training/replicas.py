"""Making sure that the ranks hold the same weights."""

import torch

from stretto.events import Log
from stretto.training.step import Stepper

log = Log(__name__)


def keep_in_step(stepper: Stepper, step: int) -> None:
    """Equal gradients give equal weights, unless a device is faulty or the ranks' devices round differently."""
    if stepper.ranks.world_size == 1:
        return
    weights = stepper.recipe.weights().values()
    sums = torch.stack([tensor.reshape(-1).view(torch.int16).sum() for tensor in weights])  # of the bits, so exact
    checksums = stepper.ranks.all_gather(sums.tolist())
    if strays := [str(rank) for rank, checksum in enumerate(checksums) if checksum != checksums[0]]:
        log.warning(
            "At step %d the weights on rank %s differ from rank 0's, which now replace them. If all ranks have the same"
            " kind of device and the same versions, suspect that device.",
            *(step, ", ".join(strays)),
        )
        stepper.ranks.broadcast_(stepper.tensors().values())
