"""The cause of each collective."""

from inspector import parse
from inspector.analysis.causes import cause_of
from inspector.analysis.graph.module_index import ModuleIndex


def test_a_gathered_argument_is_blamed_on_its_user():
    index = ModuleIndex(
        parse("""HloModule m, num_partitions=2
    ENTRY main {
      w = f32[4,8] parameter(0)
      x = f32[2,8] parameter(1)
      whole = f32[8,8] all-gather(w), dimensions={0}, replica_groups={{0,1}}, channel_id=1, use_global_device_ids=true
      ROOT y = f32[2,8] dot(x, whole), lhs_contracting_dims={1}, rhs_contracting_dims={0}
    }""")
    )
    cause = cause_of(index, index.module.find("whole").instruction)
    assert (cause.kind, cause.culprit.name) == ("weight-gather", "y")
