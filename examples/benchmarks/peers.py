"""The tools that sklearn_bno is measured against, each with ``fit`` and ``forecast``."""

import contextlib
import itertools
import time
import warnings

import numpy as np
import torch
from common import LENGTH
from pydmd import BOPDMD, DMD
from pydmd.utils import pseudo_hankel_matrix
from sklearn.utils.extmath import randomized_svd
from torch import nn


class Persistence:
    def fit(self, train, stride):
        return self

    def forecast(self, windows, steps):
        return windows[:, -1:].repeat(steps, 1)


class PyDMD(Persistence):
    """Exact DMD of each window, continued from its last frame."""

    def __init__(self, rank=12, delays=1):
        self.rank, self.delays = rank, delays

    def forecast(self, windows, steps):
        future = np.empty((len(windows), steps, windows[0, 0].size), windows.dtype)
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Input data condition number")
            for row, window in enumerate(windows):
                dmd = DMD(svd_rank=self.rank, exact=True, opt=len(window) - self.delays)
                columns = window.reshape(len(window), -1).T
                dmd.fit(columns if self.delays == 1 else pseudo_hankel_matrix(columns, self.delays))
                powers = dmd.eigs[:, None] ** np.arange(1, steps + 1)
                future[row] = (
                    dmd.modes[-len(columns) :] @ (dmd.amplitudes[:, None] * powers)
                ).real.T
        return future.reshape(len(windows), steps, *windows.shape[2:])


class RecordPyDMD(Persistence):
    """One DMD of the whole centred record, with delays, continued from each window's end."""

    def __init__(self, rank=64, delays=1):
        self.rank, self.delays = rank, delays

    def states(self, frames, stride):
        count = frames.shape[-2] - (self.delays - 1) * stride
        lags = [frames[..., lag * stride :, :][..., :count, :] for lag in range(self.delays)]
        return np.concatenate(lags, -1)

    def fit(self, train, stride):
        self.mean = train.mean(0).ravel()
        states = self.states(train.reshape(len(train), -1) - self.mean, stride).T
        with warnings.catch_warnings():
            warnings.filterwarnings("ignore", "Input data condition number")
            self.dmd = DMD(svd_rank=self.rank).fit(states[:, :-stride], states[:, stride:])
        return self

    def forecast(self, windows, steps):
        frames = windows[:, -self.delays :].reshape(len(windows), self.delays, -1) - self.mean
        amplitudes = np.linalg.pinv(self.dmd.modes) @ self.states(frames, 1)[:, 0].T
        powers = self.dmd.eigs[:, None] ** np.arange(1, steps + 1)
        future = (amplitudes.T[:, None] * powers.T) @ self.dmd.modes[-len(self.mean) :].T
        return (future.real + self.mean).reshape(len(windows), steps, *windows.shape[2:])


class StochasticLIM(Persistence):
    """A linear inverse model on POD modes, driven by Gaussian noise like its own residuals.

    What the modes leave out is added as noise too, so that the spread is complete.
    """

    def __init__(self, rank):
        self.rank = rank

    def fit(self, train, stride):
        self.mean = train.mean(0).ravel()
        frames = train.reshape(len(train), -1) - self.mean
        self.modes = randomized_svd(frames, self.rank, random_state=0)[2]
        states = frames @ self.modes.T
        self.operator = np.linalg.lstsq(states[:-stride], states[stride:])[0]
        self.covariance = np.cov((states[stride:] - states[:-stride] @ self.operator).T)
        self.outside = frames - states @ self.modes
        return self

    def members(self, windows, steps, count, noise=1):
        chance, shape = np.random.default_rng(0), (count, len(windows), steps)
        path = noise * chance.multivariate_normal(np.zeros(self.rank), self.covariance, shape)
        state = (windows[:, -1].reshape(len(windows), -1) - self.mean) @ self.modes.T
        for step in range(steps):
            state = path[:, :, step] = path[:, :, step] + state @ self.operator
        outside = self.outside[chance.integers(len(self.outside), size=shape)]
        future = path.astype(np.float32) @ self.modes + noise * outside + self.mean
        return future.reshape(*shape, *windows.shape[2:])

    def forecast(self, windows, steps):
        return self.members(windows, steps, 1, noise=0)[0]


class BaggedBOPDMD(Persistence):
    """PyDMD's bagged, optimised DMD of the record, with amplitudes from each window's last frame.

    Members draw eigenvalues by the spread of the trials, as ``BOPDMD.forecast`` does.
    """

    def __init__(self, rank, trials=10):
        self.rank, self.trials = rank, trials

    def fit(self, train, stride):
        self.mean = train.mean(0).ravel()
        frames = (train.reshape(len(train), -1) - self.mean).T.astype(np.float64)
        constraints = {"stable", "conjugate_pairs"}
        self.dmd = BOPDMD(self.rank, num_trials=self.trials, eig_constraints=constraints)
        np.random.seed(0)  # noqa: NPY002 (PyDMD draws its bags from the global generator.)
        with warnings.catch_warnings(action="ignore"), contextlib.redirect_stdout(None):
            self.dmd.fit(frames, np.arange(len(train)) / stride)
        return self

    def members(self, windows, steps, count, noise=1):
        dmd, kicks = self.dmd, np.random.default_rng(0).normal(size=(count, 1, 1, self.rank))
        rates = dmd.eigs + noise * kicks * dmd.eigenvalues_std
        rates = np.minimum(rates.real, 0) + 1j * rates.imag
        last = windows[:, -1].reshape(len(windows), 1, -1) - self.mean
        # Its modes can be nearly parallel. Of the cut-offs tried, this did best on every flow.
        amplitudes = last @ np.linalg.pinv(dmd.modes, rcond=0.3).T
        paths = amplitudes * np.exp(rates * np.arange(1, steps + 1)[:, None])
        future = (paths @ dmd.modes.T).real + self.mean
        return future.reshape(count, len(windows), steps, *windows.shape[2:])

    forecast = StochasticLIM.forecast


class Network:
    """A torch model of z-scores, trained for a fixed time on one-step pairs."""

    frames: int

    def __init__(self, seconds, seed, batch_size):
        self.seconds, self.seed, self.batch_size = seconds, seed, batch_size

    def fit(self, train, stride):
        start = time.perf_counter()
        torch.manual_seed(self.seed)
        self.mean, self.scale = float(train.mean()), float(train.std())
        record = torch.from_numpy((train - self.mean) / self.scale)
        self.build(train.shape[1:])
        offsets = stride * torch.arange(self.frames + 1)
        starts = len(record) - self.frames * stride
        epochs = (torch.randperm(starts).split(self.batch_size) for _ in itertools.count())
        for rows in itertools.chain.from_iterable(epochs):
            done = (time.perf_counter() - start) / self.seconds
            if done >= 1:
                return self
            self.train_step(record[rows[:, None] + offsets], done)

    def train_step(self, frames, done):
        self.optimizer.param_groups[0]["lr"] = self.rate(done)
        self.optimizer.zero_grad()
        self.loss(frames).backward()
        self.optimizer.step()

    @torch.no_grad()
    def forecast(self, windows, steps):
        future, scores = [], (windows[:, -self.frames :] - self.mean) / self.scale
        for frames in torch.from_numpy(scores).split(8):
            for _ in range(steps):
                frames = torch.cat([frames, self.next_frame(frames[:, -self.frames :])], 1)
            future.append(frames[:, -steps:])
        return torch.cat(future).numpy() * self.scale + self.mean


class FNO(Network):
    """neuraloperator's FNO, predicting the increment. Defaults are the best found."""

    def __init__(self, seconds, seed, frames=4, width=16, modes=(24, 32), lr=1e-2, batch_size=8):
        from neuralop import models

        super().__init__(seconds, seed, batch_size)
        self.kind, self.frames, self.lr = models.FNO, frames, lr
        self.width, self.modes = width, modes

    def build(self, grid):
        modes = np.broadcast_to(self.modes, 2)[-len(grid) :]
        modes = tuple(int(min(count, size)) for count, size in zip(modes, grid, strict=True))
        self.model = self.kind(modes, self.frames, 1, self.width)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), weight_decay=1e-4)

    def rate(self, done):
        return self.lr * min(0.01 + done / 0.03, (1 - done) / 0.97)

    def next_frame(self, frames):
        return frames[:, -1:] + self.model(frames)

    def loss(self, frames):
        errors = self.next_frame(frames[:, :-1]) - frames[:, -1:]
        return errors.square().flatten(1).mean(1).sqrt().mean()


class ChannelFNO(FNO):
    """The same on any grid, for frames whose last axis holds channels."""

    def fit(self, train, stride):
        self.sizes = train[:: len(train) // 8].reshape(-1, train.shape[-1]).std(0)
        return super().fit(np.ascontiguousarray(np.moveaxis(train / self.sizes, -1, 1)), stride)

    def build(self, frame):
        channels, *grid = frame
        self.model = self.kind(
            (self.modes,) * len(grid), self.frames * channels, channels, self.width
        )
        self.optimizer = torch.optim.AdamW(self.model.parameters(), weight_decay=1e-4)

    def next_frame(self, frames):
        return frames[:, -1:] + self.model(frames.flatten(1, 2))[:, None]

    def forecast(self, windows, steps):
        windows = np.moveaxis(windows[:, -self.frames :] / self.sizes, -1, 2)
        return np.moveaxis(super().forecast(windows, steps), 2, -1) * self.sizes


class DrivenFNO(FNO):
    """The same on several runs and channels, given a step's inputs as further channels."""

    def fit(self, runs, inputs):
        start = time.perf_counter()
        torch.manual_seed(self.seed)
        self.mean, self.scale = runs.mean((0, 1)), runs.std((0, 1)).mean()
        runs, inputs = torch.tensor((runs - self.mean) / self.scale), torch.tensor(inputs).float()
        count, times, channels, *grid = runs.shape
        given = self.frames * channels + 2 * inputs.shape[2]
        self.model = self.kind(tuple(grid), given, channels, self.width)
        self.optimizer = torch.optim.AdamW(self.model.parameters(), weight_decay=1e-4)
        while (done := (time.perf_counter() - start) / self.seconds) < 1:
            run = torch.randint(count, (self.batch_size, 1))
            span = torch.randint(times - self.frames, run.shape) + torch.arange(self.frames + 1)
            self.train_step((runs[run, span], inputs[run, span[:, -2:]]), done)
        return self

    def next_frame(self, frames, ends):
        flat = ends.flatten(1)[..., None, None].expand(-1, -1, *frames.shape[3:])
        return frames[:, -1:] + self.model(torch.cat([frames.flatten(1, 2), flat], 1))[:, None]

    def loss(self, batch):
        errors = self.next_frame(batch[0][:, :-1], batch[1]) - batch[0][:, -1:]
        return errors.square().flatten(1).mean(1).sqrt().mean()

    @torch.no_grad()
    def forecast(self, run, inputs, start, steps):
        """Return the frame that comes ``steps`` after the first ``start`` of a run."""
        frames = torch.tensor((run[None, start - self.frames : start] - self.mean) / self.scale)
        for step in range(start, start + steps):
            ends = torch.tensor(inputs[None, step - 1 : step + 1]).float()
            frames = torch.cat([frames[:, 1:], self.next_frame(frames, ends)], 1)
        return frames[0, -1].numpy() * self.scale + self.mean


class PlainPaper(Network):
    """The paper's one-layer network as it is printed: SVD, eig and pinv at every step."""

    frames = LENGTH

    def __init__(self, seconds=0, seed=0, rank=12, batch_size=10):
        super().__init__(seconds, seed, batch_size)
        self.rank = rank

    def build(self, grid):
        layers = [
            nn.Conv2d(a, b, 5, padding="same") for a, b in itertools.pairwise((1, 16, 32, 16, 1))
        ]
        self.branch = nn.Sequential(*(part for layer in layers[:3] for part in (layer, nn.ReLU())))
        self.projection = layers[3]
        self.optimizer = torch.optim.Adam(nn.ModuleList(layers).parameters())

    def rate(self, done):
        return 1e-3 if done < 0.15 else 1e-4 if done < 0.25 else 1e-5

    def shifted(self, frames):
        columns = frames.flatten(2).mT
        u, s, vt = torch.linalg.svd(columns[..., :-1], full_matrices=False)
        lifted = columns[..., 1:] @ vt[:, : self.rank].mT / s[:, None, : self.rank]
        eigenvalues, vectors = torch.linalg.eig(u[..., : self.rank].mT @ lifted)
        modes = lifted.to(vectors.dtype) @ vectors
        amplitudes = torch.linalg.pinv(modes) @ columns[..., :1].to(modes.dtype)
        koopman = modes @ (amplitudes * eigenvalues[..., None] ** torch.arange(1, self.frames + 1))
        output = self.projection(torch.relu(self.branch(columns[:, None]) + koopman.real[:, None]))
        return output[:, 0].mT.reshape(frames.shape)

    def next_frame(self, frames):
        return self.shifted(frames)[:, -1:]

    def loss(self, frames):
        return nn.functional.mse_loss(self.shifted(frames[:, :-1]), frames[:, 1:])
