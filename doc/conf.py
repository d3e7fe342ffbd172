"""Sphinx configuration."""

import skneuro

project = "skneuro"
copyright = "2027, the skneuro developers"
release = skneuro.__version__

extensions = [
    "sphinx.ext.autodoc",
    "sphinx.ext.autosummary",
    "numpydoc",
    "sphinx_gallery.gen_gallery",
]
exclude_patterns = ["_build", "_templates", "examples"]
templates_path = ["_templates"]
default_role = "py:obj"
html_theme = "pydata_sphinx_theme"
html_title = "skneuro"
html_theme_options = {"header_links_before_dropdown": 7}

autodoc_typehints = "none"
numpydoc_show_class_members = False
sphinx_gallery_conf = {
    "examples_dirs": "examples",
    "gallery_dirs": "auto_examples",
    "download_all_examples": False,
    "capture_repr": (),
    "within_subsection_order": "FileNameSortKey",
}


def setup(app):
    # The inherited docstrings of score link to labels in scikit-learn's own manual.
    def as_text(app, env, node, text):
        return text if node["reftarget"] in ("accuracy_score", "r2_score") else None

    app.connect("missing-reference", as_text)
