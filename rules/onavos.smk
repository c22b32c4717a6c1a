# The stage's code is in src/vosflow/stages/onavos.py.
rule onavos:
    """Average the OnAVOS ensemble's posteriors, and merge the objects."""
    input:
        index=get_shard_index("onavos"),
        prompts=get_upstream("onavos", "prompts"),
        members=get_upstream("onavos", "onavos_member"),
    output:
        "<cache>/onavos/{key}/{shard}.h5",
    log:
        "<logs>/onavos/{key}/{shard}.log",
    benchmark:
        "<benchmarks>/onavos/{key}/{shard}.tsv"
    conda:
        get_environment("onavos")
    threads: get_thread_count("onavos")
    resources:
        mem_mb=estimate_memory_mb("onavos"),
        runtime=estimate_runtime("onavos"),
    params:
        python=get_python("onavos"),
        settings=get_settings_json("onavos"),
    shell:
        "{params.python} -m vosflow.execution onavos --index {input.index:q}"
        " --settings {params.settings:q} --threads {threads}"
        " --prompts {input.prompts:q} --members {input.members:q}"
        " --output {output:q} --log {log:q}"
