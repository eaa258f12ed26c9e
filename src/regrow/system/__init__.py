"""Files, memory, threads and addresses of this machine."""
