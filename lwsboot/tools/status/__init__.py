"""`lwsboot status`: a live cluster -> each group's state and verdict. Start reading at `report.py`."""
