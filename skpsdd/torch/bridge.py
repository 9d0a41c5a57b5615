"""Results that NumPy computed, as tensors that autograd can follow exactly as far as is right."""

from typing import Any

import numpy as np
import torch


def to_array(tensor: torch.Tensor) -> np.ndarray:
    return tensor.detach().to("cpu", torch.float64).numpy()


def to_tensor(array: np.ndarray, like: torch.Tensor) -> torch.Tensor:
    return torch.from_numpy(array).to(like.device, like.dtype)


def with_slopes(values: np.ndarray, slopes: np.ndarray, inputs: torch.Tensor) -> torch.Tensor:
    """`values` (...), whose derivatives by the `inputs` (..., n) of their rows are `slopes`."""
    return _Sloped.apply(inputs, values, slopes)


def without_slopes(values: torch.Tensor, inputs: torch.Tensor, what: str) -> torch.Tensor:
    """`values` that depend on the `inputs`. Detached, they would pass for constants in silence."""
    return _Unsloped.apply(inputs, values, what)


class _Sloped(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, values: np.ndarray, slopes: np.ndarray) -> Any:
        ctx.inputs = inputs
        ctx.slopes = slopes
        return to_tensor(values, inputs)

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple:
        slopes = to_tensor(ctx.slopes, gradient)
        if torch.is_grad_enabled():  # With create_graph, for a second derivative.
            slopes = without_slopes(slopes, ctx.inputs, "a gradient")
        return gradient[..., None] * slopes, None, None


class _Unsloped(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, inputs: torch.Tensor, values: torch.Tensor, what: str) -> torch.Tensor:
        ctx.what = what
        return values.clone()

    @staticmethod
    def backward(ctx: Any, gradient: torch.Tensor) -> tuple:
        raise NotImplementedError(
            f"skpsdd.torch has no derivative of {ctx.what}. It has the first of log_prob, "
            "semantic_loss and probability. Detach the value if it is meant as a constant."
        )
