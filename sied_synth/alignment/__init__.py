"""Standards, Eq. 1, Y histograms and the eta search."""
