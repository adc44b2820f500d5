"""The page that presents a run, made from its folder alone."""

from gpudm.report.page import write_report

__all__ = ["write_report"]
