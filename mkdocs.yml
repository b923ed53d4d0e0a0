site_name: jcrf
site_description: Conditional random fields in JAX, as pure functions
site_dir: build/site
use_directory_urls: false  # so that it opens from a folder too, though search needs a server
strict: true
exclude_docs: _tools/
not_in_nav: source/
hooks: [docs/_tools/hooks.py]
extra_css: [site.css]
validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections, search.highlight]

markdown_extensions:
  - tables
  - toc:
      permalink: true
      toc_depth: 3
      slugify: !!python/object/apply:pymdownx.slugs.slugify {kwds: {case: lower}}  # the anchors that code hosts make
  - pymdownx.arithmatex: {generic: true}
  - pymdownx.highlight: {pygments_lang_class: true}
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            extensions: [docs/_tools/docstrings.py]
            docstring_options:
              returns_multiple_items: false
              returns_named_value: false
              warnings: false  # "l1, l2: the penalties" describes two arguments at once
            docstring_section_style: list
            heading_level: 1
            members_order: __all__
            separate_signature: true
            filters: ["!^_"]
            merge_init_into_class: true
            show_root_heading: true
            show_source: false

nav:
  - Getting started:
      - Overview: index.md
      - Tutorial: tutorial.md
      - Moving from other tools: migrating.md
      - Troubleshooting: troubleshooting.md
  - Guides to taggers:
      - Data: data.md
      - Features: features.md
      - Encoders: encoders.md
      - Nested entities: nested.md
      - Configs and sweeps: configs.md
      - Taggers in Python: taggers.md
      - Schemes and scores: scoring.md
      - Reading a report: reports.md
      - Improving a model: improving.md
      - Structures: structures.md
      - Serving: serving.md
      - scikit-learn: sklearn.md
      - Accelerators and clusters: accelerators.md
  - Guides to the functions:
      - Chains: chains.md
      - A CRF layer: layer.md
      - Segments: segments.md
      - Graphs: graphs.md
      - Fully connected CRFs: dense.md
      - Models: models.md
      - Training: training.md
      - Your own kind of model: kinds.md
  - Reference:
      - Command line: cli.md
      - Config keys: keys.md
      - Accuracy: accuracy.md
      - Speed: benchmarks.md
      - Changelog: changelog.md
      - API:
          - jcrf: api/jcrf.md
          - chain: api/jcrf.chain.md
          - semi_markov: api/jcrf.semi_markov.md
          - graph: api/jcrf.graph.md
          - dense: api/jcrf.dense.md
          - models.naive_bayes: api/jcrf.models.naive_bayes.md
          - models.hmm: api/jcrf.models.hmm.md
          - models.maxent: api/jcrf.models.maxent.md
          - models.chain_crf: api/jcrf.models.chain_crf.md
          - models.graph_crf: api/jcrf.models.graph_crf.md
          - encoders: api/jcrf.encoders.md
          - training: api/jcrf.training.md
          - training.chains: api/jcrf.training.chains.md
          - training.graphs: api/jcrf.training.graphs.md
          - optim: api/jcrf.optim.md
          - data: api/jcrf.data.md
          - features: api/jcrf.features.md
          - schemes: api/jcrf.schemes.md
          - metrics: api/jcrf.metrics.md
          - kinds: api/jcrf.kinds.md
          - fitted: api/jcrf.fitted.md
          - sklearn: api/jcrf.sklearn.md
  - Background:
      - From naive Bayes to CRFs: background.md
      - Architecture: architecture.md
      - Contributing: contributing.md
