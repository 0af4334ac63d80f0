"""What runs in a pod. Start reading at `boot.py`, which has the steps in order."""
