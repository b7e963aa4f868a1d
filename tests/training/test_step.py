"""The step on toy recipes, against loops written out by hand."""

import copy

import pytest
import torch
from torch import nn

from agreement import relative_error
from stretto.training.muon import orthogonalise
from stretto.training.schedule import Position
from stretto.training.settings import TrainSettings
from stretto.training.step import Execution, Stepper
from toys import Adversarial, Regression, batch_of


def take_steps(recipe, steps):
    stepper = Stepper(recipe, TrainSettings(steps=9), torch.device("cpu"), Execution())
    return [stepper.step([batch_of(x) for x in step], Position(done)) for done, step in enumerate(steps)]


@pytest.mark.parametrize(("kind", "theirs"), [("adam", torch.optim.Adam), ("adamw", torch.optim.AdamW)])
@pytest.mark.parametrize("clip_norm", [0.01, 100.0])
def test_accumulated_clipped_steps_equal_pytorchs_on_the_joined_batch(kind, theirs, clip_norm):
    ours, data = nn.Linear(4, 2), torch.randn(5, 10, 4)
    plain = copy.deepcopy(ours)
    recipe = Regression(ours, kind=kind, lr=0.1, eps=0.01, weight_decay=0.1, clip_norm=clip_norm)
    results = take_steps(recipe, [x.split([7, 3]) for x in data])
    optimizer = theirs(plain.parameters(), 0.1, eps=0.01, weight_decay=0.1)
    for x, result in zip(data, results, strict=True):
        loss = (plain(x) - 3).square().mean()
        loss.backward()
        norm = nn.utils.clip_grad_norm_(plain.parameters(), clip_norm)
        optimizer.step()
        optimizer.zero_grad()
        torch.testing.assert_close([result.values["loss"], result.values["gradient_norm"]], [loss, norm])
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


def test_two_optimisers_take_turns_across_a_phase_change():
    recipe, data = Adversarial(), torch.randn(5, 10, 4)
    plain = copy.deepcopy(recipe)
    results = take_steps(recipe, [[x] for x in data])
    optimizers = {name: torch.optim.Adam(part.module.parameters(), eps=1e-6) for name, part in plain.parts.items()}
    for done, x in enumerate(data):
        for name, terms in plain.losses(batch_of(x), done >= 2):
            optimizers[name].zero_grad()
            sum(terms.values()).backward()
            optimizers[name].step()
    assert ["critic_loss" in result.values for result in results] == [False, False, True, True, True]
    for name, part in recipe.parts.items():
        torch.testing.assert_close(part.module.state_dict(), plain.parts[name].module.state_dict())


def test_radam_equals_pytorchs_through_its_unadapted_start():
    ours, data = nn.Linear(4, 2), torch.randn(12, 10, 4)
    plain = copy.deepcopy(ours)
    take_steps(Regression(ours, kind="radam", lr=0.1, eps=1e-12, weight_decay=0, clip_norm=0.5), [[x] for x in data])
    optimizer = torch.optim.RAdam(plain.parameters(), 0.1, eps=1e-12)
    for x in data:
        optimizer.zero_grad()
        (plain(x) - 3).square().mean().backward()
        nn.utils.clip_grad_norm_(plain.parameters(), 0.5)
        optimizer.step()
    torch.testing.assert_close(ours.state_dict(), plain.state_dict())


@pytest.mark.parametrize("shape", [(24, 40), (40, 24)])
def test_muon_equals_pytorchs(shape):
    ours, data = nn.Linear(*shape), torch.randn(4, 99, shape[0])
    plain, start = copy.deepcopy(ours), ours.weight.detach().clone()
    take_steps(Regression(ours, kind="muon", lr=0.01, weight_decay=0.5, clip_norm=0), [[x] for x in data])
    muon = torch.optim.Muon([plain.weight], 0.01, 0.5, adjust_lr_fn="match_rms_adamw")
    adamw = torch.optim.AdamW([plain.bias], 0.01, eps=1e-6, weight_decay=0.5)
    for x in data:
        plain.zero_grad()
        (plain(x) - 3).square().mean().backward()
        muon.step()
        adamw.step()
    assert relative_error(ours.weight - start, plain.weight - start) < 0.1  # PyTorch's iterates in bfloat16
    torch.testing.assert_close(ours.bias, plain.bias, atol=1e-4, rtol=0)


def test_muon_in_blocks_equals_muon_on_separate_layers():
    whole, x = nn.Linear(40, 32, bias=False), torch.randn(99, 40)
    halves = [nn.Linear(40, 16, bias=False) for _ in range(2)]
    for half, rows in zip(halves, whole.weight.detach().chunk(2), strict=True):
        half.weight.detach().copy_(rows)
    for layer in (whole, *halves):
        take_steps(Regression(layer, kind="muon", lr=0.01, clip_norm=0, muon_rows=16), [[x]] * 2)
    torch.testing.assert_close(whole.weight, torch.cat([half.weight for half in halves]), atol=1e-5, rtol=0)


@pytest.mark.parametrize("rounds", [3, 5])
def test_muon_keeps_the_singular_vectors_and_brings_the_values_near_one(rounds):
    left, _, right = torch.linalg.svd(torch.randn(24, 40), full_matrices=False)
    made = orthogonalise((left * torch.logspace(0, -1.5, 24) @ right)[None], rounds)[0]
    values = left.T @ made @ right.T
    torch.testing.assert_close(values, torch.eye(24), atol=0.33, rtol=0)
    torch.testing.assert_close(values, values.diag().diag(), atol=0.01, rtol=0)


@pytest.mark.parametrize("shape", [(96, 160), (160, 96), (96, 96)])
def test_muon_in_bf16_gives_the_update_of_fp32_but_for_rounding(shape):
    gradients = torch.randn(3, *shape)
    assert 1e-4 < relative_error(orthogonalise(gradients, 5, torch.bfloat16), orthogonalise(gradients, 5)) < 0.06
    alike = orthogonalise(torch.randn(9, shape[0], 1) * torch.randn(9, 1, shape[1]), 5, torch.bfloat16)
    assert torch.linalg.matrix_norm(alike, 2).max() < 1.3  # a gradient of rank 1 is the likeliest to blow up


@pytest.mark.parametrize("kind", ["adam", "radam", "muon"])
def test_a_non_finite_batch_leaves_no_trace(kind):
    module, (first, second) = nn.Sequential(nn.Linear(16, 16), nn.BatchNorm1d(16)), torch.randn(2, 10, 16)
    undisturbed = copy.deepcopy(module)
    results = take_steps(Regression(module, kind=kind), [[first], [first * torch.inf], [second]])
    take_steps(Regression(undisturbed, kind=kind), [[first], [second]])
    assert [bool(result.applied) for result in results] == [True, False, True]
    torch.testing.assert_close(module.state_dict(), undisturbed.state_dict(), rtol=0, atol=0)
