# The stage's code is in src/vosflow/stages/training.py.
rule training:
    """Train one of the papers' networks, and plot its loss."""
    input:
        index=get_shard_index("training"),
        weights=get_weights("training"),
    output:
        checkpoint="<cache>/training/{key}/{shard}.pt",
        loss_plot=report("<cache>/training/{key}/{shard}.png", category="Training"),
    log:
        "<logs>/training/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/training/{key}/{shard}.tsv"
    conda:
        get_environment("training")
    threads: get_thread_count("training")
    resources:
        mem_mb=estimate_memory_mb("training"),
        runtime=estimate_runtime("training"),
        gpu=get_gpu_request("training", "gpus"),
        gres=get_gpu_request("training", "gres"),
    params:
        python=get_python("training"),
        settings=get_settings_json("training"),
    shell:
        "{params.python} -m vosflow.execution training --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --weights {input.weights:q}"
        " --output {output.checkpoint:q} --log {log:q}"
