"""One module or package per design: its models and its estimands."""
