# The stage's code is in src/vosflow/stages/tracklets.py.
rule tracklets:
    """Link masks on consecutive frames into tracklets, by flow warping and matching."""
    input:
        index=get_shard_index("tracklets"),
        masks=get_upstream("tracklets", "masks"),
        flow=get_upstream("tracklets", "flow"),
    output:
        "<cache>/tracklets/{key}/{shard}.h5",
    log:
        "<logs>/tracklets/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/tracklets/{key}/{shard}.tsv"
    conda:
        get_environment("tracklets")
    threads: get_thread_count("tracklets")
    resources:
        mem_mb=estimate_memory_mb("tracklets"),
        runtime=estimate_runtime("tracklets"),
    params:
        python=get_python("tracklets"),
        settings=get_settings_json("tracklets"),
    shell:
        "{params.python} -m vosflow.execution tracklets --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --masks {input.masks:q} --flow {input.flow:q}"
        " --output {output:q} --log {log:q}"
