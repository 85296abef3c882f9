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
  extra_extensions: [sphinx.ext.autodoc, sphinx.ext.napoleon]
  config:
    html_static_path: [book/_static]
    html_css_files: [voirdire.css]
    html_js_files: [phrase-explorer.js]
    autodoc_typehints: none
    autodoc_member_order: bysource
    napoleon_use_ivar: true
    html_show_sourcelink: false
    html_theme_options:
      navbar_persistent: []  # the sidebar has the search field already
    myst_heading_anchors: 3
    bibtex_reference_style: author_year
