"""Ensembles of any classifiers."""
