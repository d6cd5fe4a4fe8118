"""The page template that both reports use."""
