# `make docs` builds the site into build/site, and `zensical serve` previews it.
site_name: Skerry
site_dir: build/site
use_directory_urls: false
exclude_docs: |
  tools/
  __pycache__/
extra_css: [site.css]

theme:
  font: false  # The theme would load its fonts from another host.
  features: [navigation.sections, navigation.footer, search.highlight, content.code.copy]
  palette:
    - {media: "(prefers-color-scheme: light)", scheme: default}
    - {media: "(prefers-color-scheme: dark)", scheme: slate}

markdown_extensions:
  - pymdownx.superfences: {relaxed_headers: true}  # Blocks are marked for the tests: `sh test`.
  - toc: {permalink: true}

nav:
  - index.md
  - tutorial.md
  - How-to guides:
      - how-to/tasks.md
      - how-to/python.md
      - how-to/text.md
      - how-to/blur.md
      - how-to/regions.md
      - how-to/graphs.md
      - how-to/functions.md
      - how-to/state.md
      - how-to/models.md
      - how-to/results.md
      - how-to/page.md
      - how-to/search.md
      - how-to/evaluate.md
      - how-to/speed.md
      - how-to/service.md
      - how-to/apps.md
      - how-to/deploy.md
      - how-to/projects.md
      - how-to/backup.md
      - how-to/disk-space.md
      - how-to/delivery.md
      - how-to/count.md
      - how-to/nights.md
      - how-to/contribute.md
  - Reference:
      - reference/cli.md
      - reference/tasks.md
      - reference/families.md
      - reference/python.md
      - reference/ops.md
      - reference/jobs.md
      - reference/schedules.md
      - reference/media.md
      - reference/model-files.md
      - reference/backends.md
      - reference/http.md
      - reference/storage.md
      - reference/gapi.md
  - Explanation:
      - explanation/architecture.md
      - explanation/guarantees.md
      - explanation/performance.md
  - glossary.md
