"""A fit as one self-contained HTML page."""

from hslba.reporting.html_report import write_report

__all__ = ["write_report"]
