site_name: qladder
strict: true
use_directory_urls: false
theme:
  name: readthedocs
  highlightjs: false  # it would be fetched from another site
exclude_docs: site.py
hooks: [docs/site.py]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            heading_level: 3
            show_root_heading: true
            show_source: false
            separate_signature: true
            filters: ["!^_"]
nav:
  - index.md
  - start.md
  - choosing.md
  - equations.md
  - models.md
  - tables.md
  - planning.md
  - learning.md
  - own-rule.md
  - logs.md
  - dqn.md
  - studies.md
  - pictures.md
  - command-line.md
  - saving.md
  - limits.md
  - benchmarks.md
  - architecture.md
  - reference.md
  - CONTRIBUTING.md
  - CHANGELOG.md
