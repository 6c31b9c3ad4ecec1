"""Penalised regression, as every design with smooth terms describes it to the Rust engine."""
