"""Learning under a deadline, and judging the result. Knows no project."""
