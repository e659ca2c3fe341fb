"""Model comparison by cross-validation and bridge sampling."""
