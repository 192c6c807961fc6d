"""Derive a data set of the config from its original."""

from stackcade.data.dataset import Dataset
from stackcade.data.variants import build_dataset_variant

original = Dataset.read(snakemake.input[0])
build_dataset_variant(original, snakemake.params.spec).write(snakemake.output[0])
