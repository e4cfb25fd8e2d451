# micromamba create -f environment.yml, from this folder. pyproject.toml lists the libraries.
# pip installs them, because conda-forge's PyTorch and Panel are older than this project needs.
name: langevin-lab
channels:
  - conda-forge
dependencies:
  - python=3.14
  - pip
  - pip:
      - --constraint constraints.txt
      - --editable .[notebooks]
