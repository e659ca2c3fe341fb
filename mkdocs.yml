site_name: hslba
site_description: Hierarchical hidden Markov models of controlled responding and fast guessing.
use_directory_urls: false  # so that the pages can be read from a directory

theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site

hooks:
  - docs/hooks.py
exclude_docs: |
  hooks.py
  __pycache__/

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            heading_level: 3
            members_order: source
            show_if_no_docstring: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false

validation:
  anchors: warn
  omitted_files: warn

nav:
  - Start: index.md
  - Stating a model:
      - The model: model.md
      - Formulas: formulas.md
      - Priors: priors.md
      - Data: data.md
      - Files and data sets: files.md
      - Families: families.md
  - Reading a fit:
      - Results: results.md
      - How a model is fitted: inference.md
      - Using ArviZ: arviz.md
      - Diagnostics: diagnostics.md
      - Figures and the report: figures.md
      - Comparing models: comparison.md
      - Calibration: calibration.md
  - Evidence:
      - Validation: validation.md
      - Performance: performance.md
  - Reference:
      - Command line: command-line.md
      - Saved format: saved-format.md
      - Coming from other packages: coming-from.md
      - API: api.md
      - Contributing: contributing.md
