"""Plain data and its arithmetic."""
