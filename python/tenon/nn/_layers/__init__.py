"""The layers, which tenon.nn gathers."""
