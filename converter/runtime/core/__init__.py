"""One trace: its frames, its path conditions and its errors."""
