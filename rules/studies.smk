# The stage's code is in src/vosflow/stages/comparison.py.
rule comparison:
    """Compare the runs of a sweep, in the main run's directory."""
    input:
        index=get_shard_index("comparison"),
        runs=get_run_reports,
    output:
        table=update("<results>/{run}/comparison.csv"),
        figures=report(
            directory("<cache>/workflow/figures/comparison/{run}"),
            patterns=["{name}.csv", "{name}.png"],
            category="Comparison",
        ),
    log:
        "<logs>/comparison/{run}.log",
    localrule: True
    conda:
        get_environment("comparison")
    params:
        python=get_python("comparison"),
    shell:
        "{params.python} -m vosflow.execution comparison --index {input.index:q}"
        " --output {output.figures:q} --log {log:q}"


# Naming a study as a target adds its variants, from src/vosflow/config/presets.py, to the sweep.
rule ablation:
    """The detector alone, then with each later stage in turn."""
    input:
        get_targets,


rule paper_swaps:
    """The default pipeline with one stage at a time swapped for `paper-small`'s."""
    input:
        get_targets,


rule onavos_ablation:
    """Table 1 and Figure 1 of the OnAVOS paper."""
    input:
        get_targets,
