# The stage's code is in src/vosflow/stages/scores.py.
rule scores:
    """Compute J and F against the ground truth, for each object and frame."""
    input:
        index=get_shard_index("scores"),
        tracks=get_upstream("scores", "tracks", "onavos"),
    output:
        "<cache>/scores/{key}/{shard}.h5",
    log:
        "<logs>/scores/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/scores/{key}/{shard}.tsv"
    conda:
        get_environment("scores")
    threads: get_thread_count("scores")
    resources:
        mem_mb=estimate_memory_mb("scores"),
        runtime=estimate_runtime("scores"),
    params:
        python=get_python("scores"),
        settings=get_settings_json("scores"),
    shell:
        "{params.python} -m vosflow.execution scores --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --tracks {input.tracks:q}"
        " --output {output:q} --log {log:q}"
