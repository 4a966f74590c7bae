"""The precision in which convolutions run, and the kernels that run them."""

import contextlib
from typing import Any

import torch
from torch import Tensor, nn

# With fewer weights times cells than this, setting up oneDNN costs more than it saves.
_ONEDNN_PRODUCTS = 2**21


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


def convolve(layer: nn.Conv2d | nn.Conv3d, fields: Tensor) -> Tensor:
    """Apply a layer. For one row torch would pass over oneDNN, and be up to three times slower."""
    alone = len(fields) == 1 and fields.is_cpu and fields.dtype == torch.float32
    if alone and not layer.training and torch.backends.mkldnn.is_available():
        weight: Tensor = layer.weight
        if weight.numel() * fields[0, 0].numel() >= _ONEDNN_PRODUCTS:
            geometry: Any = layer.padding, layer.stride, layer.dilation, layer.groups
            return torch.mkldnn_convolution(fields, weight, layer.bias, *geometry)
    return layer(fields)
