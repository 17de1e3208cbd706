# In a clone: conda env create -f environment.yml
name: torchrl_envs_ext
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python=3.11
  - make
  - pip
  # torchrl's binaries are built against torch's wheel, and dmlab2d is only a wheel.
  - pip:
      - --constraint requirements/constraints.txt
      - --editable .
