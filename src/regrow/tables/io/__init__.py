"""Reading and writing file formats and data frames."""
