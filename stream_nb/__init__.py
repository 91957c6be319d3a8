"""Streaming naive Bayes: raw mixed records, exact merges, Arrow snapshots."""
