"""A step in two lanes."""

import copy
import threading
import time

import pytest
import torch

from recipes import build, random_batch
from stretto.ops.common.lanes import TwoLanes
from stretto.training.schedule import Position
from stretto.training.settings import TrainSettings
from stretto.training.step import Execution, Stepper


@pytest.fixture
def threads():
    before = torch.get_num_threads()
    yield torch.set_num_threads
    torch.set_num_threads(before)


@pytest.mark.parametrize("precision", [torch.float32, torch.bfloat16], ids=str)
def test_two_lanes_take_the_very_steps_of_one_thread(threads, precision):
    settings = {"train.optimizer.kind": "muon", "train.flat_start_steps": 1, "audio.sample_rate": 8000}
    recipe, found = build("source-filter", settings, dtype=torch.float32), []
    batches = [random_batch([20, frames], [4, 3], torch.float32) for frames in (9, 18)]
    for count in (1, 2):
        threads(count)
        execution = Execution(precisions={"model": precision})
        stepper = Stepper(copy.deepcopy(recipe), TrainSettings(steps=1), torch.device("cpu"), execution)
        values = [stepper.step(batches, Position(done)).values for done in range(3)]
        assert isinstance(stepper.lanes(), TwoLanes) == (count == 2)
        assert torch.get_num_threads() == count
        found.append((values, stepper.tensors()))
    torch.testing.assert_close(*found, rtol=0, atol=0)


def test_the_lanes_run_at_once_on_half_of_the_threads_each(threads):
    threads(4)
    lanes, both = TwoLanes(), threading.Barrier(2, timeout=30)

    def meet():
        both.wait()
        return torch.get_num_threads()

    assert lanes.run(lambda: lanes.share([meet, meet, lambda: 7])) == [2, 2, 7]
    assert lanes.run(lambda: (lanes.ahead(meet), meet())[0]()) == 2


def test_a_failure_is_raised_only_once_the_other_lane_has_stopped(threads):
    threads(2)
    lanes, ended = TwoLanes(), []

    def fail():
        lanes.ahead(lambda: ended.append(time.sleep(0.05)))
        raise MemoryError

    with pytest.raises(MemoryError):
        lanes.run(fail)
    assert ended
    with pytest.raises(ZeroDivisionError):
        lanes.run(lambda: lanes.share([lambda: time.sleep(0.05), lambda: 1 / 0]))
