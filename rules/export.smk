# The stage's code is in src/vosflow/stages/export.py.
rule export:
    """Write each video's masks, overlay, tables and exports into the run's directory.

    Those files are not declared, because Snakemake deletes a declared output before its job, even
    one that the user has edited. The output lists each video's error or time.
    """
    input:
        index=get_shard_index("export"),
        tracks=get_upstream("export", "tracks", "onavos"),
        masks=get_upstream("export", "masks"),
        scores=get_upstream("export", "scores"),
    output:
        "<cache>/export/{key}/{shard}.json",
    log:
        "<logs>/export/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/export/{key}/{shard}.tsv"
    conda:
        get_environment("export")
    threads: get_thread_count("export")
    resources:
        mem_mb=estimate_memory_mb("export"),
        runtime=estimate_runtime("export"),
    params:
        python=get_python("export"),
        settings=get_settings_json("export"),
    shell:
        "{params.python} -m vosflow.execution export --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --tracks {input.tracks:q} --masks {input.masks:q}"
        " --scores {input.scores:q}"
        " --output {output:q} --log {log:q}"
