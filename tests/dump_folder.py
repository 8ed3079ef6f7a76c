"""A small dump folder with a nested pipeline, as --xla_dump_to writes one."""

from helpers import text_of

_MESH = 'num_partitions=2, frontend_attributes={xla.sdy.meshes={mesh = #sdy.mesh<["data"=2]>}}'
_PLAIN = "x = f32[4] parameter(0)  y = f32[4] tanh(x)  ROOT z = f32[4] negate(y)"
_GATHERED = (
    "x = f32[2] parameter(0)  g = f32[4] all-gather(x), dimensions={0}, channel_id=1, replica_groups={{0,1}},"
    " use_global_device_ids=true  renamed = f32[4] tanh(g)  ROOT z = f32[4] negate(renamed)"
)
_STAGES = {
    "before_optimizations": (_PLAIN, _MESH),
    "0000.spmd.after_pipeline-start.before_inliner": (_PLAIN, _MESH),
    "0001.cleanup.after_pipeline-start.before_dce": ("dead = f32[3] negate(nothing)  " + _GATHERED, "num_partitions=2"),
    "0002.cleanup.after_dce.before_pipeline-end": (_GATHERED, "num_partitions=2"),
    "0003.spmd.after_partitioning.before_pipeline-end": (_GATHERED, "num_partitions=2"),
    "0004.late.after_buggy.before_pipeline-end": (_GATHERED.replace("z = f32[4]", "z = f32[5]"), "num_partitions=2"),
    "sm_9.0a_gpu_after_optimizations": (_GATHERED.replace("z = f32[4]", "z = f32[5]"), "num_partitions=2"),
}


def write_dump(folder):
    folder.mkdir()
    for stage, (body, header) in _STAGES.items():
        (folder / f"1700000000.module_0007.jit_train.step.cl_12.{stage}.txt").write_text(text_of(body, header))
    (folder / "module_0001.jit_tiny.before_optimizations.txt").write_text(text_of("x = f32[] parameter(0)"))
    (folder / "module_0007.jit_train.step.after_optimizations-buffer-assignment.txt").write_text(
        "allocation 0: size 16\n"
    )
    return folder
