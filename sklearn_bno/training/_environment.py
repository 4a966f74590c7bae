"""Running the same whatever the caller has set in torch, and choosing a device."""

import contextlib
from collections.abc import Iterator

import torch


def _runs_kernels(device: torch.device) -> bool:
    """Return whether this build of torch has code for a card; it counts any card as available."""
    try:
        return bool(torch.ones(1, device=device).add(1).item())
    except RuntimeError:
        return False


def choose_device(option: str | torch.device) -> torch.device:
    """Return the device that an estimator's ``device`` stands for."""
    device = torch.device("cuda" if option == "auto" else option)
    if device.type == "cpu" or (
        torch.get_device_module(device).is_available() and _runs_kernels(device)
    ):
        return device
    if option != "auto":
        raise ValueError(
            f"device={option!r} is not available here, or this build of torch does not support "
            "it. Use 'auto' or 'cpu'."
        )
    return torch.device("cpu")


@contextlib.contextmanager
def _set(owner: object, **values: object) -> Iterator[None]:
    before = {name: getattr(owner, name) for name in values}
    try:
        for name, value in values.items():
            setattr(owner, name, value)
        yield
    finally:
        for name, value in before.items():
            setattr(owner, name, value)


@contextlib.contextmanager
def own_settings(device: torch.device, *, gradients: bool = False) -> Iterator[None]:
    """Use full float32, and on CUDA repeatable kernels; then restore the caller's settings."""
    with contextlib.ExitStack() as stack:
        stack.callback(torch.set_default_dtype, torch.get_default_dtype())
        torch.set_default_dtype(torch.float32)
        stack.enter_context(torch.inference_mode(False))
        stack.enter_context(torch.set_grad_enabled(gradients))
        stack.enter_context(torch.autocast(device.type, enabled=False))
        if torch.get_default_device().type != "cpu":
            stack.enter_context(torch.device("cpu"))
        if device.type == "cuda":
            backends = torch.backends
            stack.enter_context(_set(backends.cudnn, deterministic=True, benchmark=False))
            for kernels in (backends.cudnn.conv, backends.cuda.matmul):  # type: ignore[attr-defined]
                stack.enter_context(_set(kernels, fp32_precision="ieee"))
        yield
