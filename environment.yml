# micromamba create -f environment.yml, from this folder. pyproject.toml lists the libraries.
name: langevin-lab
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - --editable .
