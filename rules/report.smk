# `update` keeps Snakemake from deleting a file that the user may have edited.
# The stage's code is in src/vosflow/stages/report.py.
rule report:
    """Write the report, the scores and the other files that cover a whole run."""
    input:
        index=get_shard_index("report"),
        shards=get_run_shards,
    output:
        page=report(update("<results>/{run}/report.html"), category="Reports"),
        summary=update("<results>/{run}/summary.json"),
        figures=report(
            directory("<cache>/workflow/figures/report/{run}"),
            patterns=["{name}.csv", "{name}.svg"],
            category="Scores",
            subcategory="{run}",
        ),
    log:
        "<logs>/report/{run}.log",
    benchmark:
        "<benchmarks>/report/{run}.tsv"
    localrule: True
    conda:
        get_environment("report")
    resources:
        mem_mb=estimate_memory_mb("report"),
    params:
        python=get_python("report"),
    shell:
        "{params.python} -m vosflow.execution report --index {input.index:q}"
        " --output {output.figures:q} --log {log:q}"


rule check:
    """Fail if a video failed. This comes last, so that the report survives."""
    input:
        "<results>/{run}/summary.json",
    output:
        "<cache>/workflow/checks/{run}.txt",
    log:
        "<logs>/check/{run}.log",
    localrule: True
    conda:
        get_environment("report")
    params:
        python=get_python("report"),
    shell:
        "{params.python} -m vosflow.execution.check {input:q} {output:q} > {log:q}"


rule result_file:
    """Let another rule depend on any file that `export` or `report` writes."""
    input:
        "<cache>/workflow/checks/{run}.txt",
    output:
        update("<results>/{run}/{file}"),
    log:
        "<logs>/result_file/{run}/{file}.log",
    wildcard_constraints:
        run="(?!cache/)[^/]+",
        file=r"(masks|tracks|overlays|exports|adaptation|training)/.+\.\w+|scores\.csv|config\.yaml",
    localrule: True
    conda:
        get_environment("report")
    shell:
        "ls {output:q} > {log:q}"
