"""The C exports: the trees, behind a function that reads named cells and gives the label."""
