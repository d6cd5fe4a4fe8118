"""One module for each job in reading a file format. `frames.read` chooses among them."""
