"""Planning, writing and reading datasets."""
