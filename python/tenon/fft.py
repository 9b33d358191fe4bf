"""Discrete Fourier transforms along one dimension."""

from tenon import _C

__all__ = ["fft", "ifft", "irfft", "rfft"]

fft = _C.fft_fft
ifft = _C.fft_ifft
irfft = _C.fft_irfft
rfft = _C.fft_rfft
