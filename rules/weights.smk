# The stage's code is in src/vosflow/stages/weights.py.
rule weights:
    """Download a pretrained model, or copy a checkpoint into the cache."""
    input:
        index=get_shard_index("weights"),
    output:
        "<cache>/weights/{key}/{shard}",
    log:
        "<logs>/weights/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/weights/{key}/{shard}.tsv"
    # Compute nodes are often offline.
    localrule: True
    conda:
        get_environment("weights")
    threads: get_thread_count("weights")
    resources:
        mem_mb=estimate_memory_mb("weights"),
        runtime=estimate_runtime("weights"),
    params:
        python=get_python("weights"),
        settings=get_settings_json("weights"),
    shell:
        "{params.python} -m vosflow.execution weights --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --output {output:q} --log {log:q}"
