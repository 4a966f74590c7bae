"""The precision in which convolutions run."""

import contextlib
from typing import Any

import torch
from torch import nn


def is_fast_at_bfloat16(device: torch.device) -> bool:
    """Return whether the hardware computes in bfloat16, where others emulate it."""
    if device.type == "cuda":
        return torch.cuda.is_bf16_supported(including_emulation=False)
    features = torch.cpu.get_capabilities()
    return device.type == "cpu" and bool(features.get("amx_bf16") or features.get("avx512_bf16"))


def convolution_precision(module: nn.Module, device: torch.device, axes: int = 2) -> Any:
    """Return a context that trains convolutions in bfloat16 where that is faster.

    Forecasts always use float32, so that they agree from one machine to another.
    """
    # torch 2.13's 3-D bfloat16 kernels for CPUs give NaN gradients, or crash, on thin grids.
    sound = axes == 2 or device.type != "cpu"
    if module.training and sound and is_fast_at_bfloat16(device):
        # Inside any other autocast, a cache would keep the first step's weights for good.
        return torch.autocast(device.type, torch.bfloat16, cache_enabled=False)
    return contextlib.nullcontext()
