"""Is a dataset what it claims to be?"""
