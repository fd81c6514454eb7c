site_name: fedlabelnoise
site_description: Find wrong labels, and train despite them, alone or across sites
use_directory_urls: false  # so that the built pages also open from a disk
strict: true
exclude_docs: |
  *.py
  __pycache__/

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false  # the site loads nothing from other hosts
  features: [navigation.sections, navigation.footer, content.code.copy]

markdown_extensions:
  - pymdownx.superfences
  - toc:
      permalink: true

nav:
  - Start: index.md
  - How-to guides:
      - how-to/review.md
      - how-to/encoders.md
      - how-to/using-the-model.md
      - how-to/python.md
      - how-to/deployment.md
      - how-to/running.md
      - how-to/sweeps.md
      - how-to/plug-ins.md
      - how-to/reproduction.md
  - Reference:
      - reference/own-data.md
      - reference/report.md
      - reference/run-folder.md
      - reference/keys.md
      - reference/methods.md
      - reference/data.md
  - Explanation:
      - explanation/jackknife.md
      - explanation/consensus.md
      - explanation/gossip.md
      - explanation/security.md
      - explanation/privacy.md
      - explanation/performance.md
      - architecture.md
  - results.md
