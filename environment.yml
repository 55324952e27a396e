# The second route: conda env create -f environment.yml && conda activate autograd-pitfalls
name: autograd-pitfalls
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python>=3.11
  - pytorch>=2.10
  - numpy
  - matplotlib-base>=3.8
  - python-graphviz>=0.20
  - pygraphviz>=2
  - jupyterlab>=4.2
  - ipywidgets>=8
  - nbmake
  - pytest
  - pytest-xdist
  - setuptools
  - pip
  - pip:
      - torchviz==0.0.3  # not on conda-forge
      - --editable .
