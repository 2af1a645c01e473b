"""Sphinx's settings for the API reference, which `make docs` builds."""

project = "backfold"
extensions = ["sphinx.ext.autodoc", "sphinx.ext.autosummary", "numpydoc"]
default_role = "code"
html_theme_options = {"page_width": "1100px", "sidebar_width": "280px"}
html_show_copyright = html_show_sourcelink = False

# `diff` and `Diff` would share a file where names ignore case.
autosummary_filename_map = {"backfold.Diff": "backfold.Diff-class"}
autodoc_typehints = "none"
autodoc_member_order = "bysource"
autodoc_default_options = {
    "members": True,
    "inherited-members": "BaseEstimator, BaseException, SavedRun, Tracked",
    # These are internal, or scikit-learn's.
    "exclude-members": "check_parameters, deferred, fit_sample, own, "
    "get_metadata_routing, set_fit_request, set_score_request",
}

numpydoc_show_class_members = False
# A docstring must exist, keep numpydoc's layout, and give each parameter and result a type and a description.
numpydoc_validation_checks = {"GL06", "GL07", "GL08", "PR01", "PR02", "PR04", "PR07", "RT01", "RT03", "YD01"}
# Users do not construct these, so their parameters are not documented.
numpydoc_validation_exclude = {r"\.(Result|Diff|Tracking|BackfoldError|InputError)$"}
