"""Asks cluster DNS without leaving a denial in its cache."""
