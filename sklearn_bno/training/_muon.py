"""Muon for convolution kernels, beside Adam for all other weights."""

import functools
import inspect
from collections.abc import Callable, Iterable
from typing import Any

import torch
from torch import Tensor

# The quintic Newton-Schulz iteration of K. Jordan et al., "Muon" (2024).
_QUINTIC = (3.4445, -4.7750, 2.0315)
_ITERATIONS = 4


def orthogonalisers(grams: Tensor) -> Tensor:
    """Given a batch of ``X Xᵀ``, return each ``Q`` for which ``Q X`` has singular values near 1.

    Kernels are wide matrices, so iterating on their Gram matrices is much cheaper.
    """
    a, b, c = _QUINTIC
    size = grams.diagonal(dim1=1, dim2=2).sum(1)[:, None, None] + 1e-30
    grams, eye = grams / size, torch.eye(grams.shape[1], device=grams.device)
    factors: list[Tensor] = []
    for _ in range(_ITERATIONS):
        if factors:
            grams = factors[-1] @ grams @ factors[-1]
        factors.append(torch.baddbmm(grams, grams, grams, beta=b, alpha=c).add_(eye, alpha=a))
    return functools.reduce(torch.bmm, factors) * size.rsqrt()


def _real(tensor: Tensor) -> Tensor:
    """View complex weights, such as a Fourier layer's, as pairs of real ones."""
    return torch.view_as_real(tensor.resolve_conj()) if tensor.is_complex() else tensor


class Muon(torch.optim.Optimizer):
    """Orthogonalised momentum for groups marked ``matrices``, and Adam for the rest.

    ``torch.optim.Muon`` takes only 2-D weights and iterates in bfloat16, which most
    CPUs emulate slowly.
    """

    # torch shields these from its compiler, whose import would add most of a second to a first fit.
    add_param_group = inspect.unwrap(torch.optim.Optimizer.add_param_group)
    zero_grad = inspect.unwrap(torch.optim.Optimizer.zero_grad)

    def __init__(self, params: Iterable[Any], lr: float) -> None:
        # A group's rate is its ``share`` of ``lr``, so that any scheduler keeps their ratio.
        defaults = {"lr": lr, "share": 1.0, "betas": (0.9, 0.98), "weight_decay": 0.0}
        super().__init__(params, defaults | {"matrices": False, "steps": 0})

    def step(self, closure: Callable[[], Any] | None = None) -> Any:
        """Evaluate ``closure``, then update the weights."""
        loss = closure() if closure else None
        with torch.no_grad():
            for group in self.param_groups:
                group["steps"] += 1
                weights = [weight for weight in group["params"] if weight.grad is not None]
                if not weights:
                    continue
                grads = [_real(weight.grad) for weight in weights]
                means = self._moments(weights, "mean")
                torch._foreach_lerp_(means, grads, 1 - group["betas"][0])
                if group["weight_decay"]:
                    torch._foreach_mul_(weights, 1 - group["lr"] * group["weight_decay"])
                update = self._muon if group["matrices"] else self._adam
                update(group, weights, grads, means)
        return loss

    def _moments(self, weights: list[Tensor], name: str) -> list[Tensor]:
        for weight in weights:
            if name not in self.state[weight]:
                self.state[weight][name] = torch.zeros_like(_real(weight))
        return [self.state[weight][name] for weight in weights]

    def _muon(
        self, group: dict[str, Any], weights: list[Tensor], grads: list[Tensor], means: list[Tensor]
    ) -> None:
        directions = torch._foreach_lerp(grads, means, group["betas"][0])
        alike: dict[int, list[tuple[Tensor, Tensor]]] = {}
        for weight, direction in zip(weights, directions, strict=True):
            # Kernels are stored channels last, so this order flattens without a copy.
            pair = weight.movedim(1, -1).view(len(weight), -1), direction.movedim(1, -1).flatten(1)
            alike.setdefault(len(weight), []).append(pair)
        for pairs in alike.values():
            factors = orthogonalisers(torch.stack([rows @ rows.T for _, rows in pairs]))
            for (weight, direction), factor in zip(pairs, factors, strict=True):
                weight.addmm_(factor, direction, alpha=-group["lr"])

    def _adam(
        self, group: dict[str, Any], weights: list[Tensor], grads: list[Tensor], means: list[Tensor]
    ) -> None:
        squares, (momentum, memory) = self._moments(weights, "square"), group["betas"]
        torch._foreach_mul_(squares, memory)
        torch._foreach_addcmul_(squares, grads, grads, 1 - memory)
        sizes = torch._foreach_sqrt(squares)
        torch._foreach_add_(sizes, 1e-10)
        steps = group["steps"]
        bias = (1 - memory**steps) ** 0.5 / (1 - momentum**steps)
        torch._foreach_addcdiv_(
            [*map(_real, weights)], means, sizes, -group["share"] * group["lr"] * bias
        )
