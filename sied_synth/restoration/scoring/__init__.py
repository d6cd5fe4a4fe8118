"""Scores on RAW by the protocol of SID and ELD, and what all scoring shares."""
