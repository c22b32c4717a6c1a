"""The local web page for making prompts and correcting results."""
