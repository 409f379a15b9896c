"""Sphinx's settings for the site that `scripts/docs` builds.

The source folder is the whole repository, so that a link in a page works both there and on the site.
"""

import shutil
from pathlib import Path

import bayestherm

DOCS = Path(__file__).parent
# The sidebar. A page of docs/ that is not named here goes under "More".
SECTIONS = {
    "Tutorials": ["tutorials/supernovae", "tutorials/planets", "tutorials/hierarchy"],
    "Sampling": ["models", "likelihoods", "gradients", "engines", "method", "reliability", "pipelines", "clusters"],
    "Analyses": ["theory", "comparison", "sensitivity", "learning", "cosmology", "union21"],
    "Other packages": ["numpyro", "pymc", "bilby", "cobaya", "other-samplers"],
    "Reference": ["glossary", "api", "reference/index", "file-format", "benchmarks"],
    "More": ["contributing", "architecture", "../CHANGELOG", "../data/README", "../tests/reference/README"],
}

project = "bayestherm"
release = bayestherm.__version__
extensions = ["myst_parser", "sphinx.ext.autodoc", "numpydoc"]
root_doc = "README"
include_patterns = ["README.md", "CHANGELOG.md", "data/README.md", "tests/reference/README.md", "docs/**"]

myst_enable_extensions = ["html_image"]
myst_heading_anchors = 4
default_role = "py:obj"
autodoc_default_options = {"members": True}
autodoc_member_order = "bysource"
autodoc_typehints = "none"
numpydoc_show_class_members = False
numpydoc_class_members_toctree = False
add_module_names = False
toc_object_entries_show_parents = "hide"

html_theme = "furo"
html_title = f"bayestherm {release}"
html_static_path = ["site.css"]
html_css_files = ["site.css"]
html_copy_source = False
html_show_copyright = False


def add_sidebar(app, name, source):
    """The README stays plain Markdown, and gains its tables of contents only here."""
    if name != root_doc:
        return
    unlisted = {page.stem for page in DOCS.glob("*.md")}.difference(*SECTIONS.values())
    for caption, pages in (SECTIONS | {"More": [*sorted(unlisted), *SECTIONS["More"]]}).items():
        entries = "\n".join(f"docs/{page}" for page in pages)
        source[0] += f"\n```{{toctree}}\n:hidden:\n:caption: {caption}\n\n{entries}\n```\n"


def add_front_page(app, error):
    if error is None:
        shutil.copy(app.outdir / "README.html", app.outdir / "index.html")


def setup(app):
    app.connect("source-read", add_sidebar)
    app.connect("build-finished", add_front_page)
