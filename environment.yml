# conda env create --file environment.yml && conda activate stackcade
# The compiled packages come from conda-forge. pip adds stackcade itself and what else
# pyproject.toml asks for, including Snakemake, which conda-forge lacks.
name: stackcade
channels:
  - conda-forge
  - nodefaults
dependencies:
  - python >=3.14
  - cryptography >=50
  - dask-core >=2027.1
  - distributed >=2027.1
  - immutables # For Snakemake. pip would need a C compiler to build it.
  - matplotlib-base >=3.11.2
  - numba >=0.68,<0.69
  - numpy >=2.5.2
  - pandas >=3.0.6
  - psutil >=7
  - pyarrow >=26
  - scikit-learn >=1.9.1,<1.11
  - scipy >=1.18.1
  - typst-py >=0.15
  - pip
  - pip:
      - --editable .[test]
