"""Drives the families: routes values to them, and learns and scores by row and by batch."""
