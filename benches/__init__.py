"""Timings against the strongest peers, as ratios from one run. Use `make bench`."""
