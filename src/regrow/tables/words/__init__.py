"""Text as hashed words and character n-grams."""
