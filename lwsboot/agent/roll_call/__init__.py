"""The roll call. Start reading at `attendance.py`, which every pod runs, and `roll.py`, which the leader runs too."""
