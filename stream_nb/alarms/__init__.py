"""Alarms: how recent events, answers and labels differ from the usual ones."""
