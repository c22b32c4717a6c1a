"""Videos, prompts and data set layouts."""
