"""Sphinx settings."""

import re

project = "sklearn_bno"
author = "The sklearn_bno developers"
copyright = f"2027, {author}"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
autodoc_typehints = "none"
myst_heading_anchors = 3
numpydoc_show_class_members = False


def escape_shapes(app, what, name, item, options, lines):
    """Keep the star in a shape such as (time, *grid) from starting an emphasis."""
    outside_code = r"(?<=[( ])\*(?=(grid|frame|shape)\)(?!``))"
    lines[:] = [re.sub(outside_code, r"\\*", line) for line in lines]


def setup(app):
    """Register the hook above."""
    app.connect("autodoc-process-docstring", escape_shapes, priority=600)
