"""One function for each kind of figure, and one theme. All of it is private."""
