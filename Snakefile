# Reproduce both papers with `snakemake --cores all`. The rules are in workflow/.


include: "workflow/Snakefile"


rule reproduce:
    default_target: True
    input:
        rules.all.input,
    localrule: True
