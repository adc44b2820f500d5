"""Clusters around rows of the table: PAM and its relatives."""
