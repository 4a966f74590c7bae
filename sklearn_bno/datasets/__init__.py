"""A bundled flow record, and fields with closed-form dynamics."""

from ._airfoil import load_airfoil
from ._waves import make_waves

__all__ = ["load_airfoil", "make_waves"]
