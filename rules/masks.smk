# The stage's code is in src/vosflow/stages/masks.py.
rule masks:
    """Fine-tune Box2Seg for each object and segment its detections."""
    input:
        index=get_shard_index("masks"),
        detections=get_upstream("masks", "detections"),
        flow=get_upstream("masks", "flow"),
        weights=get_weights("masks"),
    output:
        "<cache>/masks/{key}/{shard}.h5",
    log:
        "<logs>/masks/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/masks/{key}/{shard}.tsv"
    conda:
        get_environment("masks")
    threads: get_thread_count("masks")
    resources:
        mem_mb=estimate_memory_mb("masks"),
        runtime=estimate_runtime("masks"),
        gpu=get_gpu_request("masks", "gpus"),
        gres=get_gpu_request("masks", "gres"),
    params:
        python=get_python("masks"),
        settings=get_settings_json("masks"),
    shell:
        "{params.python} -m vosflow.execution masks --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --detections {input.detections:q} --flow {input.flow:q}"
        " --weights {input.weights:q}"
        " --output {output:q} --log {log:q}"
