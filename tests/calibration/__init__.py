"""Simulation studies too long for the test suite. Use `make calibrate`."""
