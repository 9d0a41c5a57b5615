"""Sphinx settings. Build with `sphinx-build -W doc doc/_build`, after installing the doc extra."""

import logging

import skpsdd

logging.getLogger("dd").setLevel(logging.WARNING)  # The theme turns on all INFO messages.

project, release = "skpsdd", skpsdd.__version__
extensions = [
    "myst_parser",
    "numpydoc",
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "templates"]
templates_path = ["templates"]
html_theme, html_show_copyright = "furo", False
suppress_warnings = ["ref.ref"]  # Inherited docstrings point into scikit-learn's manual.
default_role = "literal"
myst_heading_anchors = 3
autodoc_mock_imports = ["torch"]
autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "../examples",
    "gallery_dirs": "gallery",
    "ignore_pattern": r"(^|[\\/])(?!plot_)\w+\.py$",
    "download_all_examples": False,
    "write_computation_times": False,
}
