# Users' own tables: as data sets named in config, or under `stackcade compare`.

import re

TABLES = {name: entry for name, entry in config["datasets"].items() if "table" in entry}
for entry in TABLES.values():
    validate(entry, "../schemas/table.schema.yaml")

TABLE_READER_SOURCES = [
    "comparison",
    "data/dataset.py",
    "data/splits.py",
    "exceptions.py",
    "tables",
]


# `stackcade compare` has already read its table into the working directory.
if "compare" not in config:

    rule read_table:
        output:
            "resources/data/{dataset}.npz",
        log:
            "logs/read_table/{dataset}.log",
        wildcard_constraints:
            dataset="|".join(map(re.escape, TABLES)) or "(?!)",
        localrule: True
        conda:
            ENVIRONMENT
        params:
            entry=lambda wildcards: TABLES[wildcards.dataset],
            contents=compute_table_digests,
            code=compute_source_digest(*TABLE_READER_SOURCES),
        script:
            "../scripts/read_table.py"

else:

    # Both rules use `run:`, because a script would repeat the trials' slow imports.
    rule refit_winner:
        input:
            results=RESULT_FILES,
            data="resources/final.npz",
        output:
            model="winner/model.skops",
            record="winner/winner.json",
        log:
            "logs/refit_winner.log",
        threads: lambda _: get_job_thread_count(get_refit_requests()[0])
        resources:
            mem_mb=lambda _, attempt: max(
                request.mem_mb for request in get_refit_requests(attempt)
            ),
            runtime=lambda _, attempt: max(
                request.runtime for request in get_refit_requests(attempt)
            ),
        params:
            code=compute_source_digest(
                "persistence", "study/saved_model.py", "study/winner.py"
            ),
        run:
            from stackcade.study.winner import save_best_model

            paths = [
                Path(path).resolve() for path in (RESULTS, input.data, *output)
            ]
            RUNNER.call_on_worker(threads, save_best_model, *paths)

    rule compare:
        input:
            results=RESULT_FILES,
            model=rules.refit_winner.output.model,
            record=rules.refit_winner.output.record,
        output:
            directory("report"),
        log:
            "logs/compare.log",
        localrule: True
        params:
            code=compute_source_digest("report", "study"),
        run:
            from stackcade.report.comparison import write_comparison_report

            write_comparison_report(
                *map(Path, (RESULTS, input.record, input.model, output[0]))
            )
