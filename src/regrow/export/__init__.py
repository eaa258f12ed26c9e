"""A model in forms that leave its project: for other machines, libraries and languages."""
