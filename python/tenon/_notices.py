"""Warnings, which name the line of the program that called Tenon."""

import sys
import warnings


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    frame, level = sys._getframe(), 1
    while frame.f_back and str(frame.f_globals.get("__name__")).startswith("tenon."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)
