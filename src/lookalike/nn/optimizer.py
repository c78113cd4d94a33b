"""AdamW with a running average of the weights, and its learning-rate schedule."""

from collections.abc import Iterator
from contextlib import contextmanager

import torch
from torch import Tensor, nn
from torch.optim.adamw import adamw

from lookalike.nn.weights import State

BETAS = (0.9, 0.95)  # a short memory of the squares suits runs of a few thousand steps
WARM_UP = 0.02  # of a run
AVERAGED_SHARE = 1 / 8  # the average leans on about this last share of the steps
AVERAGE_EVERY = 4  # steps


def schedule(by_steps: float, by_time: float) -> float:
    """The share of the learning rate at a point of a run: it rises, holds, and falls from halfway.

    The clock plays no part until half of a time budget is gone.
    """
    return max(0.01, min(by_steps / WARM_UP, 1, 2 * (1 - max(by_steps, by_time))))


class Optimizer:
    """Steps a module's weights, and keeps their average.

    The average is what is scored and kept. It lacks the noise of the last few steps, so a run
    that stops early loses little by never reaching the low end of the schedule.
    """

    def __init__(self, model: nn.Module, weight_decay: float) -> None:
        self.weights = [weight for weight in model.parameters() if weight.requires_grad]
        if not self.weights:
            raise ValueError("the module has no weights to train")
        self.weight_decay = weight_decay
        self.means = [torch.zeros_like(weight) for weight in self.weights]
        self.squares = [torch.zeros_like(weight) for weight in self.weights]
        self.counts = [torch.zeros((), device=weight.device) for weight in self.weights]
        statistics = [
            buffer
            for name, buffer in model.named_buffers()
            if name.endswith(("running_mean", "running_var"))  # batch norm's go with the weights
        ]
        self.live = [tensor.detach() for tensor in self.weights + statistics]
        self.average = [tensor.clone() for tensor in self.live]

    def step(self, loss: Tensor, learning_rate: float, number: int) -> None:
        """Take step `number`, counted from 1."""
        gradients = torch.autograd.grad(loss, self.weights, materialize_grads=True)
        adamw(
            self.live[: len(self.weights)],
            [_laid_out_like(*pair) for pair in zip(gradients, self.weights, strict=True)],
            self.means,
            self.squares,
            [],
            self.counts,
            fused=True,
            amsgrad=False,
            beta1=BETAS[0],
            beta2=BETAS[1],
            lr=learning_rate,
            weight_decay=self.weight_decay,
            eps=1e-8,
            maximize=False,
        )
        share = AVERAGE_EVERY / (AVERAGED_SHARE * number)
        if share >= 1 or number % AVERAGE_EVERY == 0:
            torch._foreach_lerp_(self.average, self.live, min(share, 1.0))

    @contextmanager
    def averaged(self) -> Iterator[None]:
        """Give the module the average weights for a while."""
        latest = [tensor.clone() for tensor in self.live]
        torch._foreach_copy_(self.live, self.average)
        try:
            yield
        finally:
            torch._foreach_copy_(self.live, latest)

    def is_finite(self) -> bool:
        return bool(nn.utils.get_total_norm(self.live).isfinite())

    def state(self) -> State:
        groups = ("means", "squares", "counts", "average")
        return {f"{g}.{n}": tensor for g in groups for n, tensor in enumerate(getattr(self, g))}


def _laid_out_like(gradient: Tensor, weight: Tensor) -> Tensor:
    """The fused step walks a weight and its gradient in memory order, so the two must agree."""
    if gradient.is_sparse:
        return gradient.to_dense()
    if gradient.stride() == weight.stride():
        return gradient
    return torch.empty_like(weight).copy_(gradient)
