"""Signal processing."""

from tenon.signal import windows as windows
