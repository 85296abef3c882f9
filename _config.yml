title: voirdire
author: The voirdire maintainers
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", "_build"]
bibtex_bibfiles: [book/references.bib]

execute:
  execute_notebooks: "off"  # papermill has executed them already

parse:
  # No dollarmath, because equations arrive as MathML; and no linkify, so that names stay text.
  myst_enable_extensions: [colon_fence]

sphinx:
  config:
    # Named in full to leave out sphinx_thebe, whose script throws an error on every page.
    extensions:
      - jupyter_book
      - myst_nb
      - sphinx.ext.autodoc
      - sphinx.ext.napoleon
      - sphinx_book_theme
      - sphinx_comments  # unused, but jupyter-book sets its options
      - sphinx_copybutton
      - sphinx_external_toc
      - sphinx_togglebutton
      - sphinxcontrib.bibtex
    html_context: {default_mode: auto}
    html_static_path: [book/_static]
    html_css_files: [voirdire.css]
    html_js_files: [phrase-explorer.js, narrow.js]
    default_role: literal  # docstrings write code as Markdown does
    autodoc_typehints: none
    autodoc_member_order: bysource
    napoleon_use_ivar: true
    nitpick_ignore_regex: [["py:class", ".*"]]  # types that have no entry are shown unlinked
    html_show_sourcelink: false
    html_copy_source: false  # a page is laid out for reading; its link downloads a copy that runs
    smartquotes_action: qe  # or --help would lose a hyphen
    html_theme_options:
      use_download_button: false
      navbar_persistent: []  # the sidebar has the search field already
    myst_heading_anchors: 3
    bibtex_reference_style: author_year
