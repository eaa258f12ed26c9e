"""Planning the time that training may take."""
