# The stage's code is in src/vosflow/stages/detections.py.
rule detections:
    """Detect scored candidates for each object, conditioned on its prompt."""
    input:
        index=get_shard_index("detections"),
        prompts=get_upstream("detections", "prompts"),
        flow=get_upstream("detections", "flow"),
        weights=get_weights("detections"),
    output:
        "<cache>/detections/{key}/{shard}.h5",
    log:
        "<logs>/detections/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/detections/{key}/{shard}.tsv"
    conda:
        get_environment("detections")
    threads: get_thread_count("detections")
    resources:
        mem_mb=estimate_memory_mb("detections"),
        runtime=estimate_runtime("detections"),
        gpu=get_gpu_request("detections", "gpus"),
        gres=get_gpu_request("detections", "gres"),
    params:
        python=get_python("detections"),
        settings=get_settings_json("detections"),
    shell:
        "{params.python} -m vosflow.execution detections --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --prompts {input.prompts:q} --flow {input.flow:q}"
        " --weights {input.weights:q}"
        " --output {output:q} --log {log:q}"
