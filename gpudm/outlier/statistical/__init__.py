"""Outliers as rows that a model of the distribution finds unlikely."""
