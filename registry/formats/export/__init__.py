"""Write runs out, for other tools."""

from .export import ExportReport, export_runs
