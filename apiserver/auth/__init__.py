"""Who is calling, and what they may do. Start with `gate.py`."""
