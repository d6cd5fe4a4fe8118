"""The restoration model: training, restoring and scoring. The only part that imports torch."""
