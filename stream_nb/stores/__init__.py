"""Keys, and the two stores that hold every statistic: sums and moments."""
