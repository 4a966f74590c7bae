"""Records, timing and command-line pieces that the benchmarks share."""

import argparse
import ast
import time

import numpy as np
import pandas as pd
import torch
import xarray as xr
from threadpoolctl import threadpool_limits

import sklearn_bno

LENGTH, LEADS, WINDOWS, TRAIN_SHARE = 20, 9, 32, 0.7


def use_threads(count):
    torch.set_num_threads(count)
    threadpool_limits(count)
    # The first optimiser imports much of torch, which no single model should pay for.
    torch.optim.SGD([torch.zeros(1, requires_grad=True)])


def parser(description, *, record=True):
    options = argparse.ArgumentParser(description=description)
    options.add_argument("--threads", type=int, default=1)
    if record:
        options.add_argument(
            "record",
            help="a .npy or .nc file with time first, airfoil, waves, or NAME:SIZE from flows.py",
        )
        options.add_argument("--stride", type=int, default=1)
        options.add_argument("--channel", type=int, help="the entry of the last axis to forecast")
    return options


def load(source, channel=None):
    if source == "airfoil":
        values = sklearn_bno.datasets.load_airfoil().values
    elif source == "waves":  # the last of which is too fine for a grid of 32 x 16
        wavenumbers = [[1, 1], [1, 2], [11, 23]]
        values = sklearn_bno.datasets.make_waves(300, shape=(128, 256), wavenumbers=wavenumbers)
    elif source.endswith(".npy"):
        values = np.load(source)
    elif source.endswith(".nc"):
        values = xr.load_dataarray(source).values
    else:
        import flows  # It imports JAX, which takes seconds.

        name, size = source.split(":")
        values = getattr(flows, name)(int(size))
    return np.array(values if channel is None else values[..., channel], np.float32)


def noisy_waves(frames, shape):
    waves = sklearn_bno.datasets.make_waves(frames, shape=shape, noise=0.1, random_state=0)
    return waves.astype(np.float32)


def split(record):
    return np.split(record, [int(TRAIN_SHARE * len(record))])


def held_out_windows(test, stride, count=WINDOWS, leads=LEADS):
    """Return evenly spaced windows and their true futures, as plain arrays."""
    ends = np.linspace((LENGTH - 1) * stride, len(test) - 1 - leads * stride, count).round()
    frames = test[ends.astype(int)[:, None] + stride * np.arange(1 - LENGTH, leads + 1)]
    return np.ascontiguousarray(frames[:, :LENGTH]), frames[:, LENGTH:]


def fluctuation(record):
    return float(np.sqrt(record.var(0, dtype=np.float64).mean()))


def parse_model(spec):
    """Read ``name`` or ``name:option=value,option=value``."""
    name, _, text = spec.partition(":")
    pairs = (pair.split("=") for pair in text.split(",") if pair)
    return name, {
        key: value if value.isalpha() and value.islower() else ast.literal_eval(value)
        for key, value in pairs
    }


def best_seconds(*functions, repeats=5):
    """Time functions in turn, so that a noisy machine slows them alike."""
    seconds = np.empty((repeats, len(functions)))
    for place in np.ndindex(seconds.shape):
        start = time.perf_counter()
        functions[place[1]]()
        seconds[place] = time.perf_counter() - start
    return seconds.min(0)


def show(title, rows):
    print(f"\n{title}\n{pd.DataFrame(rows).to_string(float_format='{:.4g}'.format)}", flush=True)
