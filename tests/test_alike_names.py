"""One name for several."""

import pytest

from inspector.analysis.model.alike_names import folded_name


@pytest.mark.parametrize(
    ("names", "folded"),
    [
        (["layer_0/wi_0", "layer_11/wi_0"], "layer_*/wi_0"),
        (["mlp.up.kernel", "mlp.down.kernel"], "mlp.*.kernel"),
        (["params.embed", "params.mlp.up"], "params.*"),
        (["cache"], "cache"),
    ],
)
def test_what_varies_becomes_a_star(names, folded):
    assert folded_name(names) == folded
