"""Layout, style and data selection that the figures share."""
