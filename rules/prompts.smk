# The stage's code is in src/vosflow/stages/prompts.py.
rule prompts:
    """Convert each object's mask, box or clicks to a mask."""
    input:
        index=get_shard_index("prompts"),
        weights=get_weights("prompts"),
    output:
        "<cache>/prompts/{key}/{shard}.h5",
    log:
        "<logs>/prompts/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/prompts/{key}/{shard}.tsv"
    conda:
        get_environment("prompts")
    threads: get_thread_count("prompts")
    resources:
        mem_mb=estimate_memory_mb("prompts"),
        runtime=estimate_runtime("prompts"),
        gpu=get_gpu_request("prompts", "gpus"),
        gres=get_gpu_request("prompts", "gres"),
    params:
        python=get_python("prompts"),
        settings=get_settings_json("prompts"),
    shell:
        "{params.python} -m vosflow.execution prompts --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --weights {input.weights:q}"
        " --output {output:q} --log {log:q}"
