# The stage's code is in src/vosflow/stages/reid.py.
rule reid:
    """Compute an appearance embedding for each mask."""
    input:
        index=get_shard_index("reid"),
        masks=get_upstream("reid", "masks"),
        weights=get_weights("reid"),
    output:
        "<cache>/reid/{key}/{shard}.h5",
    log:
        "<logs>/reid/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/reid/{key}/{shard}.tsv"
    conda:
        get_environment("reid")
    threads: get_thread_count("reid")
    resources:
        mem_mb=estimate_memory_mb("reid"),
        runtime=estimate_runtime("reid"),
        gpu=get_gpu_request("reid", "gpus"),
        gres=get_gpu_request("reid", "gres"),
    params:
        python=get_python("reid"),
        settings=get_settings_json("reid"),
    shell:
        "{params.python} -m vosflow.execution reid --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --masks {input.masks:q} --weights {input.weights:q}"
        " --output {output:q} --log {log:q}"
