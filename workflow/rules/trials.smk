rule trials:
    input:
        data=lambda wildcards: DATA_FILES[wildcards.dataset],
    output:
        rows=f"{RESULTS}/blocks/{BATCH_STEM_TEMPLATE}.json",
    log:
        f"logs/{config['name']}/{BATCH_STEM_TEMPLATE}.log",
    priority: lambda wildcards: PRIORITIES.get(BATCH_STEM_TEMPLATE.format(**wildcards), 0)
    threads: lambda wildcards: get_job_thread_count(get_resource_request(wildcards))
    resources:
        mem_mb=lambda wildcards, attempt: get_resource_request(
            wildcards, attempt
        ).mem_mb,
        runtime=lambda wildcards, attempt: get_resource_request(
            wildcards, attempt
        ).runtime,
    params:
        block=lambda wildcards: vars(get_batch(wildcards)),
        code=lambda wildcards: compute_method_digest(
            get_batch(wildcards).estimator_spec
        ),
    message:
        "Fitting {wildcards.method} on {wildcards.dataset} (size {wildcards.size}, block {wildcards.block})"
    run:
        RUNNER.run_trial_batch(
            get_batch(wildcards), input.data, output.rows, log[0], threads
        )


rule collect:
    input:
        blocks=[f"{RESULTS}/blocks/{stem}.json" for stem in BATCHES],
        data=list(DATA_FILES.values()),
    output:
        RESULT_FILES,
    log:
        f"logs/{config['name']}/collect.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        study=lambda wildcards: STUDY,
        code=compute_source_digest(
            "study/execution/merge.py",
            "study/execution/planning.py",
            "study/results.py",
        ),
    script:
        "../scripts/collect.py"
