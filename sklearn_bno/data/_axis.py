"""One axis of a grid: what its labels say, and whether another axis is the same one."""

import re
from collections.abc import Hashable
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import xarray as xr
from scipy.spatial import KDTree

# Along these dimensions a number tells which one, and not where.
_NOMINAL = re.compile(r"(station|site|sensor|probe|node|point|cell|buoy|gauge|id)s?(_?id)?", re.I)
# Point samples and cell centres of one domain differ by up to half a cell.
_SLACK = 0.55


def geographic_kind(name: Hashable, attrs: dict[Hashable, Any]) -> str | None:
    """Return "latitude" or "longitude" for a coordinate that is one."""
    words = f"{name} {attrs.get('standard_name', '')} {attrs.get('units', '')}".lower()
    if "rad" in str(attrs.get("units", "")):
        return None
    for kind, pattern in (
        ("latitude", "lat(itude)?s?|north"),
        ("longitude", "lon(gitude)?s?|east"),
    ):
        if re.search(rf"(\b|_)r?({pattern})(\b|_)", words):
            return kind
    return None


def order_of(
    own: list[Any] | None, given: list[Any] | None, what: str, names: tuple[str, str]
) -> list[int] | None:
    """Return where each of some labels stands among the given ones, if that has changed."""
    if own is None or given is None or own == given:
        return None
    places = {label: place for place, label in enumerate(given)}
    if places.keys() != set(own) or not len(own) == len(given) == len(places):
        raise ValueError(
            f"The {what} of {names[0]} are {own[:12]}, and those of {names[1]} are {given[:12]}. "
            "Select or rename them to match."
        )
    return [places[label] for label in own]


def _edges(ticks: np.ndarray) -> np.ndarray:
    around = np.pad(ticks, 1, "reflect", reflect_type="odd")
    return (around[1:] + around[:-1]) / 2


def _matching(own: np.ndarray, given: np.ndarray, tolerance: float) -> np.ndarray | None:
    """Return the place of each of some (count, axes) points among the same ones, if they are."""
    if own.shape != given.shape:
        return None
    if np.abs(own - given).max() <= tolerance:
        return np.arange(len(own))
    distances, order = KDTree(given).query(own)
    return order if distances.max() <= tolerance and len(set(order)) == len(own) else None


@dataclass(frozen=True)
class Axis:
    """A grid axis.

    Attributes
    ----------
    size : int
    dim : str or None
        The name of its dimension.
    names : list or None
        Labels that only tell the cells apart, such as those of stations.
    ticks : list of float or None
        Positions that rise or fall along the axis.
    extent : list of float or None
        Their first edge, their last edge and the larger of the two outer cells.
    kind : {"latitude", "longitude"} or None
    points : dict of list of float, or None
        Other coordinates of each cell, such as ``x`` and ``y`` of a mesh's nodes.
    """

    size: int
    dim: str | None = None
    names: list[Any] | None = None
    ticks: list[float] | None = None
    extent: list[float] | None = None
    kind: str | None = None
    points: dict[str, list[float]] | None = None

    @classmethod
    def along(cls, size: int, dim: Hashable, static: xr.Dataset) -> Self:
        """Describe a dimension from the coordinates that lie along it."""
        coords = {name: c.variable for name, c in static.coords.items() if c.dims == (dim,)}
        index = coords.pop(dim, None)
        numeric = {str(k): c.values for k, c in coords.items() if c.dtype.kind in "iuf"}
        points = {k: v.tolist() for k, v in numeric.items() if np.isfinite(v).all()} or None
        if index is None:
            index = next((c for c in coords.values() if c.dtype.kind in "OSU"), None)
        if index is None or size < 2:
            return cls(size, str(dim), points=points)
        if index.dtype.kind not in "iuf":
            return cls(size, str(dim), [*map(str, index.values)], points=points)
        ticks, kind = index.values.astype(np.float64), geographic_kind(dim, index.attrs)
        if kind == "longitude":
            ticks = np.unwrap(ticks, period=360)
        kind = None if kind == "latitude" and np.abs(ticks).max() > 90.01 else kind
        steps = np.diff(ticks)
        counted = index.dtype.kind != "f" and not kind and np.ptp(steps) > 0
        if counted or _NOMINAL.fullmatch(str(dim)) or not ((steps > 0).all() or (steps < 0).all()):
            return cls(size, str(dim), index.values.tolist(), points=points)
        extent = [*_edges(ticks)[[0, -1]].tolist(), float(np.abs(steps[[0, -1]]).max())]
        return cls(size, str(dim), None, ticks.tolist(), extent, kind, points)

    def widths(self) -> np.ndarray | None:
        """Return the cells' relative sizes, unless they are equal."""
        if self.ticks is None:
            return None
        edges = _edges(np.array(self.ticks))
        if self.kind == "latitude":
            edges = np.sin(np.radians(edges.clip(-90, 90)))
        widths = np.abs(np.diff(edges))
        # Coordinates that were rounded on export are not uneven.
        uneven = self.kind == "latitude" or np.ptp(widths) > 0.05 * widths.mean()
        return widths / widths.mean() if uneven else None

    def order(self, given: "Axis", names: tuple[str, str]) -> list[int] | None:
        """Check that another axis covers this one; return the order that its cells need."""
        if self.names or given.names:
            what = f"labels along {self.dim!r}" if self.dim else "columns"
            order = order_of(self.names or self.ticks, given.names or given.ticks, what, names)
        else:
            order = self._order_of_ticks(given, names)
        return order or self._order_of_points(given, names)

    def _order_of_points(self, given: "Axis", names: tuple[str, str]) -> list[int] | None:
        if (
            not (self.points and given.points)
            or self.size != given.size
            or (self.ticks and not self._counts)
        ):
            return None
        shared = sorted(self.points.keys() & given.points.keys())
        if not shared:
            return None
        own, other = (
            np.array([points[k] for k in shared]).T for points in (self.points, given.points)
        )
        order = _matching(own, other, 1e-4 * np.ptp(own, axis=0).max())
        if order is None:
            raise ValueError(
                f"The coordinates {shared} along {self.dim!r} differ between {names[0]} and "
                f"{names[1]}. Put both on the same points, or drop those coordinates."
            )
        return _unless_in_order(order)

    @property
    def _counts(self) -> bool:
        """Whether the ticks only number the cells."""
        return self.ticks is not None and bool((np.diff(self.ticks) == 1).all())

    def _order_of_ticks(self, given: "Axis", names: tuple[str, str]) -> list[int] | None:
        if not (self.extent and given.extent and given.ticks) or self.ticks == given.ticks:
            return None
        ticks, edges, order = np.array(given.ticks), np.array(given.extent[:2]), None
        if self.ticks and self.kind == "longitude":
            # The same circle may be cut at another meridian.
            own, other = (
                np.exp(1j * np.radians(t)).view(float).reshape(-1, 2) for t in (self.ticks, ticks)
            )
            if (same := _matching(own, other, 1e-3 * self.extent[2])) is not None:
                return _unless_in_order(same)
        if (edges[1] > edges[0]) != (self.extent[1] > self.extent[0]):
            ticks, edges, order = ticks[::-1], edges[::-1], list(range(given.size))[::-1]
        if np.abs(edges - self.extent[:2]).max() > _SLACK * max(self.extent[2], given.extent[2]):
            raise ValueError(
                f"{self.dim!r} runs from {self.extent[0]:g} to {self.extent[1]:g} in {names[0]}, "
                f"and {names[1]} covers another domain, from {edges[0]:g} to {edges[1]:g}. Select "
                "the same region. A splitter cuts the first axis, so put time first or use "
                "make_windows."
            )
        if self.ticks:
            coarse, fine = sorted((np.array(self.ticks), ticks), key=len)
            places = (np.arange(len(coarse)) + 0.5) * len(fine) / len(coarse) - 0.5
            misses = (np.interp(places, np.arange(len(fine)), fine) - coarse) / np.gradient(coarse)
            # Pooling can leave a last block that is nearly a whole cell short.
            if np.abs(misses).max() > (_SLACK if len(coarse) == len(fine) else 1):
                raise ValueError(
                    f"The cells along {self.dim!r} are spaced differently in {names[1]} than in "
                    f"{names[0]}. Interpolate to the same spacing, for example with .interp()."
                )
        return order


def _unless_in_order(order: np.ndarray) -> list[int] | None:
    return None if (np.diff(order) == 1).all() else order.tolist()
