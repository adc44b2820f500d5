"""Outliers as the table's outer layers."""
