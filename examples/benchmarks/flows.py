"""Flows that the benchmarks generate, with exponax's spectral solvers."""

import exponax
import jax
import jax.numpy as jnp
import numpy as np


def _settled(stepper, substeps, frames):
    start = exponax.ic.RandomTruncatedFourierSeries(
        stepper.num_spatial_dims, cutoff=5, max_one=True
    )
    advance = exponax.rollout(exponax.RepeatedStepper(stepper, substeps), 200 + frames)
    return np.asarray(advance(start(stepper.num_points, key=jax.random.PRNGKey(0))))[200:, 0]


def kolmogorov(size):
    """Return the vorticity of forced 2-D turbulence."""
    stepper = exponax.stepper.KolmogorovFlowVorticity(2, 2 * np.pi, size, 0.005, diffusivity=0.01)
    return _settled(stepper, 50, 1000)


def ks(size):
    """Return a 1-D Kuramoto-Sivashinsky field."""
    stepper = exponax.stepper.KuramotoSivashinskyConservative(1, size / 2, size, 0.1)
    return _settled(stepper, 10, 1000)


def fronts(size, axes=2):
    """Return three channels of a chaotic flow: the velocity of Kuramoto-Sivashinsky fronts.

    In 3-D they are the components of the gradient of its potential. In 2-D the third is the
    Laplacian. Either way the channels determine the state.
    """
    length = size / (4 if axes == 2 else 2)
    stepper = exponax.stepper.KuramotoSivashinsky(axes, length, size, 0.1)
    advance = jax.jit(exponax.repeat(stepper, 5))
    state, frames = 0.1 * jax.random.normal(jax.random.PRNGKey(0), (1, *[size] * axes)), []
    for step in range(-200, 200):
        state = advance(state - state.mean())
        if step >= 0:
            fields = list(exponax.derivative(state, length))
            fields += [exponax.derivative(state, length, order=2).sum(0)] * (3 - axes)
            frames.append(np.stack(fields, -1))
    return np.stack(frames)


def fronts3d(size):
    """Return the same in three dimensions."""
    return fronts(size, 3)


def _boussinesq(vorticity, heat, source, buoyancy, diffusivity, interval, frames):
    """Return vorticity and heat on the periodic square of side 2 pi, with y on the first axis."""
    n = len(heat)
    ky, kx = jnp.fft.fftfreq(n, 1 / n)[:, None], jnp.fft.rfftfreq(n, 1 / n)
    k2, kept = kx**2 + ky**2, (abs(kx) < n / 3) & (abs(ky) < n / 3)
    substeps, forcing = round(interval / 0.0025), jnp.fft.rfft2(source - source.mean())
    dt = interval / substeps

    def rate(state):
        stream = state[0] / jnp.where(k2 > 0, k2, 1)
        u, v, dx, dy = map(
            jnp.fft.irfft2, (1j * ky * stream, -1j * kx * stream, 1j * kx * state, 1j * ky * state)
        )
        drive = jnp.stack([buoyancy * 1j * kx * state[1], forcing])
        return drive - kept * jnp.fft.rfft2(u * dx + v * dy) - diffusivity * k2 * state

    def step(_, state):
        return state + dt * rate(state + dt / 2 * rate(state + dt / 3 * rate(state)))

    advance = exponax.rollout(lambda state: jax.lax.fori_loop(0, substeps, step, state), frames)
    return np.asarray(jnp.fft.irfft2(advance(jnp.fft.rfft2(jnp.stack([vorticity, heat])))))


def _square(size):
    y, x = 2 * np.pi * (np.indices((2 * size, 2 * size)) + 0.5) / (2 * size)
    noise = exponax.ic.RandomTruncatedFourierSeries(2, cutoff=6, max_one=True)
    return y, x, np.asarray(noise(2 * size, key=jax.random.PRNGKey(1)))[0]


def _halved(record):
    return record.reshape(len(record), record.shape[1] // 2, 2, -1, 2).mean((2, 4))


def plume(size):
    """Return the temperature of a plume that rises from a heater: 300 frames."""
    y, x, noise = _square(size)
    heater = np.exp(-((y - 0.8) ** 2 + (x - np.pi) ** 2) / 0.08)
    return _halved(_boussinesq(0.2 * noise, 0 * y, heater, 1.0, 0.002, 0.06, 300)[:, 1])


def shear(size):
    """Return the vorticity of two shear layers that roll up and pair: 200 frames."""
    y, _, noise = _square(size)
    layers = 8 * (np.cosh(8 * (y - np.pi / 2)) ** -2 - np.cosh(8 * (y - 3 * np.pi / 2)) ** -2)
    return _halved(_boussinesq(layers + 0.5 * noise, 0 * y, 0 * y, 0.0, 0.002, 0.1, 200)[:, 0])


def fingers(size):
    """Return the temperature of a Rayleigh-Taylor instability: 120 frames."""
    y, _, noise = _square(size)
    heat = np.tanh(6 * np.sin(y + 0.1 * noise))
    return _halved(_boussinesq(0 * y, heat, 0 * y, 0.5, 0.003, 0.05, 120)[:, 1])
