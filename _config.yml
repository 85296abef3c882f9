title: voirdire
author: The voirdire maintainers
copyright: "2026"
only_build_toc_files: true
exclude_patterns: [".*", "_build"]
bibtex_bibfiles: [book/references.bib]

execute:
  execute_notebooks: "off"  # papermill has executed them already

parse:
  # Neither dollarmath nor linkify: pages load nothing from the network, and names stay text.
  myst_enable_extensions: [colon_fence]

sphinx:
  config:
    html_static_path: [book/_static]
    html_css_files: [voirdire.css]
    html_theme_options:
      navbar_persistent: []  # the sidebar has the search field already
    myst_heading_anchors: 3
    bibtex_reference_style: author_year
