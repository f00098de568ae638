"""Sphinx's settings for the API reference. Build it with `make api`."""

from sca_bayes import __version__

project, release = "sca_bayes", __version__
extensions = ["sphinx.ext.autodoc", "sphinx.ext.napoleon"]
default_role = "literal"  # docstrings mark code as Markdown does
autodoc_default_options = {"members": True, "member-order": "alphabetical"}
autodoc_typehints = "none"  # the docstrings give the shapes, which say more
autodoc_preserve_defaults = True
napoleon_use_rtype = False  # a result is described by its shape, which is no type to link to
smartquotes = False  # so that quoted arguments can be copied
add_module_names = False
html_theme_options = {"page_width": "1350px", "sidebar_width": "260px", "body_max_width": "none"}
html_show_copyright = html_show_sourcelink = False


def setup(app):
    """scikit-learn adds methods such as set_fit_request to an estimator, and documents them itself."""
    app.connect("autodoc-skip-member", lambda app, what, name, *_: name.endswith("_request") or None)
