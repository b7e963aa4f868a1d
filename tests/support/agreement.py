"""Compare a module's tuned path with its reference."""

import copy

import torch

from stretto.ops.common.tuned import set_tuned


def relative_error(actual, expected):
    assert actual.shape == expected.shape
    assert expected.norm() > 0, "nothing to compare"
    return ((actual - expected).norm() / expected.norm()).item()


def results(module, arguments, tuned):
    """Every output, gradient and buffer after one pass, with the same dropout and output gradients on each call."""
    module = copy.deepcopy(module)
    set_tuned(module, tuned)
    arguments = [
        value.clone().requires_grad_() if torch.is_tensor(value) and value.is_floating_point() else value
        for value in arguments
    ]
    torch.manual_seed(1)
    outputs = module(*arguments)
    outputs = [outputs] if torch.is_tensor(outputs) else outputs
    torch.autograd.backward(list(outputs), [torch.randn(output.shape, dtype=output.dtype) for output in outputs])
    return {
        **{f"output {index}": output.detach() for index, output in enumerate(outputs)},
        **{f"d input {i}": value.grad for i, value in enumerate(arguments) if getattr(value, "requires_grad", False)},
        **{f"d {name}": parameter.grad for name, parameter in module.named_parameters()},
        **{name: buffer for name, buffer in module.named_buffers() if "running" in name},
    }


def assert_paths_agree(module, arguments, tolerance):
    tuned, reference = results(module, arguments, True), results(module, arguments, False)
    errors = {name: relative_error(tuned[name], value) for name, value in reference.items()}
    assert {name: error for name, error in errors.items() if not error < tolerance} == {}
    return errors
