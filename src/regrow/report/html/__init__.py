"""HTML building blocks, and the stylesheets."""
