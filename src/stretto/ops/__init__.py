"""Tuned operations, one to a folder. All forms of an operation use the same weights.

`module` is what a model calls, `reference` is plain PyTorch (a short one stays in `module`), `fused` is faster PyTorch,
and `kernels` is Triton. Only `kernels` imports Triton, and it is imported when it is first used.
"""
