"""Finds the cells in CSV and JSON, and tells what each one spells."""
