"""Pictures of histories, reports and searches."""

from typing import TYPE_CHECKING, Any

import numpy as np
import pandas as pd

from ..estimators import unpack
from ._gaps import named, search_losses

if TYPE_CHECKING:
    from matplotlib.axes import Axes


def axes_or_new(ax: "Axes | None") -> "Axes":
    """Return the given axes, or those of a new figure."""
    import matplotlib.pyplot as plt  # Deferred, to keep it out of every import.

    return plt.subplots(layout="constrained")[1] if ax is None else ax


def literal(text: Any) -> str:
    """Return a user's name so that matplotlib shows it and does not interpret it."""
    text = str(text).replace("$", r"\$")
    # A legend leaves out labels that start with an underscore.
    return f" {text}" if text.startswith("_") else text


def plot_losses(models: Any, *, ax: "Axes | None" = None) -> "Axes":
    """Draw training and validation loss by epoch.

    Parameters
    ----------
    models : dict of fitted models, or one
        Each ends in a ``BNORegressor`` or a ``CNNForecaster``.
    ax : Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    histories = {name: unpack(model)[1].net_.epoch_rows() for name, model in named(models).items()}
    for name, rows in histories.items():
        if not rows:
            raise ValueError(f"{name!r} has no training history. Leave out any DMDForecaster.")
    ax = axes_or_new(ax)
    for name, rows in histories.items():
        history = pd.DataFrame(rows).set_index("epoch")
        style = {"marker": ".", "markevery": [-1]}
        [line] = ax.semilogy(history["train_loss"], label=f"{literal(name)}, training", **style)
        if "valid_loss" in history:
            label = f"{literal(name)}, validation"
            ax.semilogy(history["valid_loss"], "--", color=line.get_color(), label=label, **style)
    ax.set(xlabel="epoch", ylabel="loss")
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def plot_errors(
    report: pd.DataFrame, *, metric: str = "nrmse", channel: Any = None, ax: "Axes | None" = None
) -> "Axes":
    """Draw each model's error against the lead.

    Parameters
    ----------
    report : DataFrame
        From :func:`error_report`.
    metric : {"nrmse", "correlation", "crps", "spread"}, default="nrmse"
        The column to draw.
    channel : name or int, default=None
        The channel to draw. None averages them.
    ax : Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    values = report[metric] if channel is None else report[metric].xs(channel, level="channel")
    ax = axes_or_new(ax)
    baselines = {"persistence": "--", "mean flow": ":", "climatology": "-."}
    for name, rows in values.groupby("model", sort=False):
        style: dict[str, Any] = (
            {"color": "0.5", "ls": baselines[name]} if name in baselines else {"marker": "o"}
        )
        ax.plot(rows.groupby("lead").mean(), label=literal(name), **style)
    ax.set(xlabel="lead (steps)", ylabel=metric.upper() if metric in ("nrmse", "crps") else metric)
    ax.locator_params(axis="x", integer=True)
    ax.legend()
    return ax


def plot_ranks(ranks: pd.DataFrame, *, lead: int | None = None, ax: "Axes | None" = None) -> "Axes":
    """Draw each model's rank histogram, which is level if its members are honest.

    Parameters
    ----------
    ranks : DataFrame
        From :func:`rank_histogram`. Its channels are averaged.
    lead : int, default=None
        The lead to draw. None averages them.
    ax : Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    shares = (
        (ranks if lead is None else ranks.xs(lead, level="lead"))
        .groupby("model", sort=False)
        .mean()
    )
    ax = shares.rename(index=literal).T.plot.bar(ax=axes_or_new(ax), width=0.85, rot=0)
    ax.axhline(1 / shares.shape[1], color="k", ls="--", lw=1, label="honest")
    ax.set(xlabel="members below the truth", ylabel="share of values")
    ax.margins(y=0.25)
    ax.legend(ncols=3, loc="upper center")
    return ax


def plot_eigenvalues(spectrum: pd.DataFrame, *, ax: "Axes | None" = None) -> "Axes":
    """Draw eigenvalues against the unit circle, inside which modes decay.

    Parameters
    ----------
    spectrum : DataFrame
        From :func:`spectrum`.
    ax : Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    ax = axes_or_new(ax)
    circle, values = np.exp(2j * np.pi * np.linspace(0, 1, 361)), spectrum["eigenvalue"].to_numpy()
    ax.plot(circle.real, circle.imag, color="0.6", linewidth=1, zorder=0)
    dots = ax.scatter(values.real, values.imag, c=spectrum["amplitude"], edgecolors="k", vmin=0)
    ax.figure.colorbar(dots, ax=ax, label="amplitude")
    ax.set(xlabel="real part", ylabel="imaginary part", aspect="equal")
    ax.locator_params(nbins=5)
    return ax


def plot_search(search: Any, x: str, y: str, *, ax: "Axes | None" = None) -> "Axes":
    """Draw a search's validation loss over two parameters, at the best of the others.

    Parameters
    ----------
    search : fitted search
        Such as a ``GridSearchCV``.
    x, y : str
        The parameters along the two axes, named as in the search.
    ax : Axes, default=None
        Where to draw. None makes a figure.

    Returns
    -------
    Axes
        The axes drawn on.
    """
    losses = search_losses(search, "test")
    searched = sorted({name for params in search.cv_results_["params"] for name in params})
    if not {x, y} <= set(searched):
        raise ValueError(f"x={x!r} and y={y!r} must both be among the searched {searched}.")
    rows, columns = (
        pd.Series([literal(params.get(name)) for params in search.cv_results_["params"]])
        for name in (y, x)
    )
    table = losses.groupby([rows, columns]).min().unstack().loc[rows.unique(), columns.unique()]
    ax = axes_or_new(ax)
    image = ax.imshow(table, cmap="viridis_r", origin="lower", aspect="auto")
    for (row, column), loss in np.ndenumerate(table):
        colour = "white" if loss > np.mean(image.get_clim()) else "black"
        ax.text(column, row, f"{loss:.3g}", ha="center", va="center", color=colour)
    ax.set_xticks(range(table.shape[1]), table.columns)
    ax.set_yticks(range(table.shape[0]), table.index)
    ax.set(xlabel=x, ylabel=y)
    ax.figure.colorbar(image, ax=ax, label="validation loss")
    return ax
