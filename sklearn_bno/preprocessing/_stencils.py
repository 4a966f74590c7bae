"""Interpolation weights between scattered points and a Cartesian grid."""

import itertools
from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.spatial import Delaunay, KDTree, QhullError


class Stencil(NamedTuple):
    """For each output, the inputs that it reads and their weights; NaN if it has none."""

    sources: np.ndarray
    weights: np.ndarray

    def apply(self, values: np.ndarray) -> np.ndarray:
        """Interpolate (count, inputs) values to (count, outputs)."""
        count, width = self.sources.shape
        starts = np.arange(0, count * width + 1, width)
        entries = self.weights.astype(values.dtype).ravel(), self.sources.flatten(), starts
        matrix = csr_array(entries, shape=(count, values.shape[1]))
        # An input that does not count must not pass on its NaN.
        matrix.eliminate_zeros()
        return (matrix @ values.T).T


def grid_points(axes: list[np.ndarray]) -> np.ndarray:
    """Return the (cells, dimensions) positions of a grid."""
    return np.stack(np.meshgrid(*axes, indexing="ij"), -1).reshape(-1, len(axes))


def _in_void(
    mesh: Delaunay, simplices: np.ndarray, targets: np.ndarray, max_gap: float
) -> np.ndarray:
    """Return which targets lie in an empty sphere much wider than the points' spacing."""
    points, dimensions = mesh.points, mesh.ndim
    corners = points[mesh.simplices]
    longest = np.linalg.norm(corners[:, :, None] - corners[:, None], axis=3).max((1, 2))
    # The first measure suits stretched cells, and the second suits random points.
    spacing = np.full(len(points), np.inf)
    np.minimum.at(spacing, mesh.simplices, longest[:, None])
    tree = KDTree(points)
    crowd = tree.query(points, [min(3 * dimensions, len(points) - 1) + 1])[0][:, 0]
    spacing = np.maximum(spacing, crowd)[mesh.simplices[simplices]].max(1)

    edges = corners[simplices, 1:] - corners[simplices, :1]
    centres = (np.linalg.pinv(edges) @ (edges**2).sum(2, keepdims=True))[..., 0] / 2
    wide = np.linalg.norm(centres, axis=1) > max_gap * spacing
    # Thin simplices along the hull have wide spheres too, centred outside it.
    enclosed = mesh.find_simplex((centres + corners[simplices, 0])[wide]) >= 0
    wide[wide] = enclosed | (tree.query(targets[wide])[0] > spacing[wide])
    return wide


def to_grid(points: np.ndarray, targets: np.ndarray, max_gap: float | None) -> Stencil:
    """Return linear interpolation on the points' Delaunay triangulation."""
    if points.shape[1] == 1:
        order = np.argsort(points[:, 0])
        place = np.interp(targets[:, 0], points[order, 0], np.arange(len(order)), np.nan, np.nan)
        left = np.minimum(np.nan_to_num(place).astype(int), len(order) - 2)
        return Stencil(order[left[:, None] + [0, 1]], np.c_[left + 1 - place, place - left])
    origin = points.mean(0)
    points, targets = points - origin, targets - origin
    try:
        mesh = Delaunay(points)
    except QhullError:
        raise ValueError(
            f"The {len(points)} points do not span {points.shape[1]} dimensions. Leave out any "
            "coordinate that is constant, such as z in a 2-D case."
        ) from None
    simplices = mesh.find_simplex(targets, tol=1e-9)
    inside = simplices >= 0
    if max_gap is not None:
        inside[inside] = ~_in_void(mesh, simplices[inside], targets[inside], max_gap)
    maps = mesh.transform[simplices]
    shares = np.einsum("cij,cj->ci", maps[:, :-1], targets - maps[:, -1])
    weights = np.c_[shares, 1 - shares.sum(1)]
    weights[np.abs(weights) < 1e-12] = 0
    return Stencil(mesh.simplices[simplices], np.where(inside[:, None], weights, np.nan))


def to_points(axes: list[np.ndarray], live: np.ndarray, points: np.ndarray) -> Stencil:
    """Return multilinear interpolation from the live cells of a grid."""
    shape = np.array([len(axis) for axis in axes])
    low, high = np.array([[axis[0], axis[-1]] for axis in axes]).T
    places = (points - low) / (high - low) * (shape - 1)
    first = np.clip(np.floor(places), 0, shape - 2).astype(int)
    corners = first[:, None] + list(itertools.product((0, 1), repeat=len(axes)))
    sources = np.ravel_multi_index(tuple(np.moveaxis(corners, 2, 0)), tuple(shape))
    weights = (1 - np.abs(places[:, None] - corners)).clip(0).prod(2) * live[sources]
    # A point on a wall may have only dead cells around it.
    stranded = weights.sum(1) < 1e-9
    nearest = KDTree(grid_points(axes)[live]).query(points[stranded])[1]
    sources[stranded] = np.flatnonzero(live)[nearest, None]
    weights[stranded] = 1
    weights[((places < -1e-6) | (places > shape - 1 + 1e-6)).any(1)] = np.nan
    return Stencil(sources, weights / weights.sum(1, keepdims=True))
