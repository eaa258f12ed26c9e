"""What is checked about data: expectations, leaks and drift."""
