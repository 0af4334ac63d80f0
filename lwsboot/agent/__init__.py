"""What happens in a real pod. boot.py has the steps in order."""
