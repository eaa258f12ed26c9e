"""The flights that `regrow demo` uses. README.md beside this file credits them."""
