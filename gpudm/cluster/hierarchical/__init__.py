"""Clusterings that merge or split groups, and so build a tree."""
