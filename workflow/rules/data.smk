import re

from snakemake.utils import validate

from stackcade.data.sources import DatasetDownloadSpec, compute_fetch_cache_key

validate(config, "../schemas/data.schema.yaml")

ORIGINAL_FILE = "resources/originals/{original}.npz"


rule fetch:
    output:
        ORIGINAL_FILE,
    log:
        "logs/fetch/{original}.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        original=lambda wildcards: config["originals"][wildcards.original],
        # Snakemake ignores changes in a parameter whose function takes `output`.
        trigger=lambda wildcards: compute_fetch_cache_key(
            DatasetDownloadSpec(
                wildcards.original, **config["originals"][wildcards.original]
            ),
            config["sources"],
            Path(ORIGINAL_FILE.format(**wildcards)),
        ),
    script:
        "../scripts/fetch.py"


rule normalize:
    input:
        lambda wildcards: ORIGINAL_FILE.format(**config["datasets"][wildcards.dataset]),
    output:
        "resources/data/{dataset}.npz",
    log:
        "logs/normalize/{dataset}.log",
    wildcard_constraints:
        dataset="|".join(
            re.escape(name)
            for name, spec in config["datasets"].items()
            if "original" in spec
        ),
    localrule: True
    conda:
        ENVIRONMENT
    params:
        spec=lambda wildcards: config["datasets"][wildcards.dataset],
        code=compute_source_digest("data/variants.py", "data/dataset.py"),
    script:
        "../scripts/normalize.py"
