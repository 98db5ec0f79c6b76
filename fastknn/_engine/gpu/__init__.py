"""The engine for `device="cuda"`. Only such a call imports it, and with it CuPy."""
