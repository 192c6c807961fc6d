# No rule may declare an output under REFERENCE. A fresh clone would skip the study as up to date.
REFERENCE = "reports/reference"
REPORT = f"reports/{config['name']}"
PAPER_FILES = [
    PROJECT / "config/claims.yaml",
    PROJECT / "config/config.yaml",
    PROJECT / "config/first-verdicts.csv",
    *sorted(PROJECT.glob("config/published/*")),
]


rule report:
    input:
        results=RESULT_FILES,
        papers=PAPER_FILES,
    output:
        page=report(
            f"{REPORT}/index.html", caption="../report/page.rst", category="Report"
        ),
        article=report(
            f"{REPORT}/article.pdf", caption="../report/article.rst", category="Report"
        ),
        figures=report(
            directory(f"{REPORT}/figures"),
            patterns=["{name}.svg"],
            caption="../report/figure.rst",
            category="Figures",
        ),
        tables=report(
            directory(f"{REPORT}/tables"),
            patterns=["{name}.csv"],
            caption="../report/table.rst",
            category="Tables",
        ),
    log:
        f"logs/{config['name']}/report.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        papers=PROJECT / "config",
        code=compute_source_digest("report", "study"),
    message:
        "Drawing the report: {output.page}"
    script:
        "../scripts/report.py"


use rule report as redraw with:
    input:
        results=[f"{REFERENCE}/trials.csv", f"{REFERENCE}/provenance.json"],
        papers=PAPER_FILES,
    output:
        page="reports/redraw/index.html",
        article="reports/redraw/article.pdf",
        figures=directory("reports/redraw/figures"),
        tables=directory("reports/redraw/tables"),
    log:
        "logs/redraw.log",


rule publish:
    input:
        results=RESULT_FILES,
        papers=PAPER_FILES,
    log:
        f"logs/{config['name']}/publish.log",
    localrule: True
    conda:
        ENVIRONMENT
    params:
        papers=PROJECT / "config",
        reference=REFERENCE,
    script:
        "../scripts/publish.py"
