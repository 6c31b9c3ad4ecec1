"""From draws and p-values to intervals, bands and false discovery rates."""
