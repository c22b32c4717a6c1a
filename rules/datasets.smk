# It declares no output, because Snakemake would delete that directory before a forced rerun.
rule davis:
    """Download and unpack DAVIS 2017 trainval at 480p, as `davis` in the config says."""
    log:
        "<logs>/davis.log",
    localrule: True
    conda:
        "../envs/default.yaml"
    params:
        python=lambda wildcards: adapter.job_deployment.get_python_command("default"),
        directory=str(adapter.settings.davis.folder),
        url=adapter.settings.davis.url,
    shell:
        "{params.python} -m vosflow fetch {params.directory:q} --url {params.url:q} 2>&1"
        " | tee {log:q}"
