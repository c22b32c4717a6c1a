# The stage's code is in src/vosflow/stages/flow.py.
rule flow:
    """Estimate optical flow between consecutive frames, and detect shot boundaries."""
    input:
        index=get_shard_index("flow"),
        weights=get_weights("flow"),
    output:
        "<cache>/flow/{key}/{shard}.h5",
    log:
        "<logs>/flow/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/flow/{key}/{shard}.tsv"
    conda:
        get_environment("flow")
    threads: get_thread_count("flow")
    resources:
        mem_mb=estimate_memory_mb("flow"),
        runtime=estimate_runtime("flow"),
        gpu=get_gpu_request("flow", "gpus"),
        gres=get_gpu_request("flow", "gres"),
    params:
        python=get_python("flow"),
        settings=get_settings_json("flow"),
    shell:
        "{params.python} -m vosflow.execution flow --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --weights {input.weights:q}"
        " --output {output:q} --log {log:q}"
