"""The page at `/`, and the JSON routes that only it needs."""
