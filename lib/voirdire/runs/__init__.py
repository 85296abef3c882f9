"""Parameters, stages, notebook execution and the book build. All of it is private."""
