site_name: torchrl_envs_ext
site_dir: build/site
use_directory_urls: false  # So that the site opens from disk, and the gallery's pictures are found.
theme: {name: readthedocs, highlightjs: false}
hooks: [docs/site_hooks.py]
exclude_docs: |
  /*.py
  /*.toml
  __pycache__/
validation: {omitted_files: warn, absolute_links: warn, unrecognized_links: warn, anchors: warn}
not_in_nav: /substrates/  # The gallery leads to them.
nav:
  - Start: [index.md, install.md, tutorial.md, cli.md]
  - Melting Pot: [meltingpot.md, gallery.md, experiments.md, rules.md, tiles.md, watching.md]
  - Running: [batching.md, resume.md, adapters.md]
  - Training: [training.md, methods.md, studies.md]
  - The benchmark: [benchmark.md, scores.md, pretrained.md]
  - Scoring: [scenarios.md, evaluation.md, bots.md, policies.md, social.md]
  - Other simulators: [dm_env.md, brax.md, crafter.md, metadrive.md, driving.md]
  - Reference: [api.md, performance.md, engine.md, extending.md, CHANGELOG.md]
