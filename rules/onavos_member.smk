# The stage's code is in src/vosflow/stages/onavos_member.py.
rule onavos_member:
    """Run one member of the OnAVOS ensemble, with online adaptation."""
    input:
        index=get_shard_index("onavos_member"),
        prompts=get_upstream("onavos_member", "prompts"),
        weights=get_weights("onavos_member"),
    output:
        "<cache>/onavos_member/{key}/{shard}.h5",
    log:
        "<logs>/onavos_member/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/onavos_member/{key}/{shard}.tsv"
    conda:
        get_environment("onavos_member")
    threads: get_thread_count("onavos_member")
    resources:
        mem_mb=estimate_memory_mb("onavos_member"),
        runtime=estimate_runtime("onavos_member"),
        gpu=get_gpu_request("onavos_member", "gpus"),
        gres=get_gpu_request("onavos_member", "gres"),
    params:
        python=get_python("onavos_member"),
        settings=get_settings_json("onavos_member"),
    shell:
        "{params.python} -m vosflow.execution onavos_member --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --prompts {input.prompts:q} --weights {input.weights:q}"
        " --output {output:q} --log {log:q}"
