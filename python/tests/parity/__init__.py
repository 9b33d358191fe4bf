"""Tenon against PyTorch on the CPU."""
