site_name: autoimb
site_description: Automatic model selection for imbalanced data
theme:
  name: readthedocs
  highlightjs: false
nav:
  - Getting started: index.md
  - Metrics and decisions: metrics.md
  - Validation and leakage: validation.md
  - Event logs: event-logs.md
  - The methods: methods.md
  - Columns and labels: columns.md
  - The command line and files: command-line.md
  - The report: report.md
  - Reasons and review: review.md
  - Production: production.md
  - Clusters and big tables: scale.md
  - Benchmarks: benchmarks.md
  - Architecture: architecture.md
  - API reference: api.md
markdown_extensions:
  - tables
  - pymdownx.superfences
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options:
              warnings: false
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
            members_order: source
