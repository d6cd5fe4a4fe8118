"""Planning, generating, laying out and verifying datasets."""
