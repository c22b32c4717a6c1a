# The stage's code is in src/vosflow/stages/tracks.py.
rule tracks:
    """Assign tracklets to objects, and resolve overlaps into the final masks."""
    input:
        index=get_shard_index("tracks"),
        masks=get_upstream("tracks", "masks"),
        tracklets=get_upstream("tracks", "tracklets"),
        reid=get_upstream("tracks", "reid"),
        flow=get_upstream("tracks", "flow"),
    output:
        "<cache>/tracks/{key}/{shard}.h5",
    log:
        "<logs>/tracks/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/tracks/{key}/{shard}.tsv"
    conda:
        get_environment("tracks")
    threads: get_thread_count("tracks")
    resources:
        mem_mb=estimate_memory_mb("tracks"),
        runtime=estimate_runtime("tracks"),
    params:
        python=get_python("tracks"),
        settings=get_settings_json("tracks"),
    shell:
        "{params.python} -m vosflow.execution tracks --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --masks {input.masks:q} --tracklets {input.tracklets:q}"
        " --reid {input.reid:q} --flow {input.flow:q}"
        " --output {output:q} --log {log:q}"
