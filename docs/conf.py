"""Sphinx settings."""

project = "sklearn_bno"
author = "The sklearn_bno developers"
copyright = f"2027, {author}"
extensions = ["myst_parser", "numpydoc", "sphinx.ext.autodoc"]
exclude_patterns = ["_build"]
autodoc_typehints = "none"
myst_heading_anchors = 2
numpydoc_show_class_members = False
