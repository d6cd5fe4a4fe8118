"""What networks are trained and scored on: pairs, crops and batches."""
