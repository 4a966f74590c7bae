"""Two bundled flow records, and fields with closed-form dynamics."""

from ._bundled import load_airfoil, load_cylinder
from ._waves import make_waves

__all__ = ["load_airfoil", "load_cylinder", "make_waves"]
