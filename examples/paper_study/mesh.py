"""A C-shaped mesh of 35,076 cells around a NACA 4412, as blockMesh's input.

The mesh is a fan of columns. Each starts on a line that runs up the wake, round the
airfoil and back down the wake, and ends 12 chords away. Each column is one block.
Lengths are in chords. Coarser meshes gave an attached or a periodic flow; convergence
on finer ones was not checked.
"""

import numpy as np
from scipy.ndimage import gaussian_filter1d
from scipy.optimize import brentq

LEADING_EDGE = 0.15
UPPER_COLUMNS, LOWER_COLUMNS = 200, 50
WAKE_ANGLE = np.radians(10)  # a little below the angle of attack, for the downwash
WALL_CELL = 3e-4  # half of this diverged at a step of 2e-4 s
SHEAR_LAYER_CELL = 0.012
FAR_FIELD = 12
SPAN = 0.01


def surface(side):
    """Return dense points on the upper (+1) or lower (-1) surface, from nose to tail."""
    x = (1 - np.cos(np.linspace(0, np.pi, 4000))) / 2
    thickness = 0.6 * (0.2969 * x**0.5 - 0.126 * x - 0.3516 * x**2 + 0.2843 * x**3 - 0.1036 * x**4)
    # The camber line is two parabolas that meet at their top: 4% high, 40% along.
    curvature = 0.04 / np.where(x < 0.4, 0.4, 0.6) ** 2
    camber = 0.04 - curvature * (x - 0.4) ** 2
    slope = np.arctan(2 * curvature * (0.4 - x))
    normal = np.c_[-np.sin(slope), np.cos(slope)]
    return np.c_[LEADING_EDGE + x, camber] + side * thickness[:, None] * normal


def spread(curve, n_cells):
    """Return the ends of n_cells cells along a curve, which shrink towards nose and tail."""
    arc = np.r_[0, np.cumsum(np.hypot(*np.diff(curve, axis=0).T))]
    near_edges = np.minimum(0.004 + 0.08 * arc, 0.008 + 0.1 * (arc[-1] - arc))

    def cells_so_far(widest):
        return np.r_[0, np.cumsum(np.diff(arc) / np.minimum(widest, near_edges)[1:])]

    count = cells_so_far(np.inf)
    if count[-1] < n_cells:  # cells to spare go to the middle, where they are widest
        count = cells_so_far(brentq(lambda widest: cells_so_far(widest)[-1] - n_cells, 1e-4, 1))
    ends = np.linspace(0, count[-1], n_cells + 1)
    return np.column_stack([np.interp(ends, count, coordinate) for coordinate in curve.T])


def outline():
    """Return the airfoil's vertices, from the tail along the lower side and back over the top."""
    lower, upper = spread(surface(-1), LOWER_COLUMNS), spread(surface(1), UPPER_COLUMNS)
    return np.r_[lower[::-1], upper[1:]]


def wake_stations():
    """Return distances behind the tail: close together where the flow is sampled, then sparse."""
    stations, width = [0.008], 0.008
    while stations[-1] < 14:
        width = min(1.03 * width, 0.018) if stations[-1] < 1.4 else 1.22 * width
        stations.append(stations[-1] + width)
    return np.array(stations)


def column_directions(foil, n_wake):
    """Return a unit vector along each column: the wall's normal, bent so that none cross."""
    tangent = np.gradient(foil, axis=0)
    degrees = np.clip(np.degrees(np.arctan2(tangent[:, 0], -tangent[:, 1])) % 360, 90, 270)
    degrees[: LOWER_COLUMNS - 15] = 270  # the lower side is concave
    degrees = np.r_[np.full(n_wake, 270.0), np.minimum.accumulate(degrees), np.full(n_wake, 90.0)]
    angle = np.radians(gaussian_filter1d(degrees, 4))
    return np.c_[np.cos(angle), np.sin(angle)]


def cell_heights(first):
    """Return a column's heights, through the boundary layer, the vortices and the far field."""
    boundary_layer = np.geomspace(first, SHEAR_LAYER_CELL, 24)
    vortices = SHEAR_LAYER_CELL * 1.02 ** np.arange(1, 31)
    return np.r_[boundary_layer, vortices, vortices[-1] * 1.26 ** np.arange(1, 21)]


def block_mesh_dict():
    """Return the text of system/blockMeshDict."""
    foil, behind = outline(), wake_stations()
    # The wake line leaves the tail level and then turns with the stream.
    rise = np.tan(WAKE_ANGLE) * (behind - 0.15 * (1 - np.exp(-behind / 0.15)))
    wake = np.c_[LEADING_EDGE + 1 + behind, rise]
    inner = np.r_[wake[::-1], foil, wake]
    outer = inner + FAR_FIELD * column_directions(foil, len(wake))
    in_wake = np.minimum(WALL_CELL + 0.03 * behind, SHEAR_LAYER_CELL)
    first_cells = np.r_[in_wake[::-1], np.full(len(foil), WALL_CELL), in_wake]
    heights = [cell_heights(first) for first in first_cells]
    gradings = [_list(_list([f"{height:.6g}", 1, 1]) for height in line) for line in heights]

    n_lines, tail = len(inner), len(wake) + len(foil) - 1
    # The two sides of the wake line share their vertices, which joins them.
    foot = [line if line < tail else n_lines - 1 - line for line in range(n_lines)]
    blocks, wall, far, sides = [], [], [], []
    for line in range(n_lines - 1):
        a, b, c, d = front = [foot[line], foot[line + 1], n_lines + line + 1, n_lines + line]
        e, f, g, h = back = [vertex + 2 * n_lines for vertex in front]
        left, right = gradings[line : line + 2]
        blocks.append(
            f"hex {_list(front + back)} (1 {len(heights[line])} 1) "
            f"edgeGrading (1 1 1 1 {left} {right} {right} {left} 1 1 1 1)"
        )
        sides += [front[::-1], back]
        far.append([d, h, g, c])
        if len(wake) <= line < tail:
            wall.append([a, b, f, e])
        if line == 0:
            far.append([a, e, h, d])
        if line == n_lines - 2:
            far.append([b, c, g, f])

    vertices = [f"({x:.9g} {y:.9g} {z})" for z in (0, SPAN) for x, y in np.r_[inner, outer]]
    patches = [("foil", "wall", wall), ("far", "patch", far), ("sides", "empty", sides)]
    boundary = [
        f"{name} {{ type {kind}; faces {_list(map(_list, faces))}; }}"
        for name, kind, faces in patches
    ]
    entries = {"vertices": vertices, "blocks": blocks, "boundary": boundary}
    header = "FoamFile { version 2.0; format ascii; class dictionary; object blockMeshDict; }\n"
    return header + "".join(
        f"{name}\n(\n" + "\n".join(lines) + "\n);\n" for name, lines in entries.items()
    )


def _list(items):
    return "(" + " ".join(map(str, items)) + ")"
