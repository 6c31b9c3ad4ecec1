"""The result that every design returns, and its summary, plots and files."""
