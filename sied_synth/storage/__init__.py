"""Identity by content, owned output folders, and format versions."""
