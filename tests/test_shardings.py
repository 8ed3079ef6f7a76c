from contextlib import nullcontext

import pytest
from helpers import DATA, module_of, sample

import inspector
from inspector import HloError, Sharding, parse_shape, parse_sharding

TILE = parse_shape("u32[2,3]")


def test_replicated():
    sharding = Sharding.replicated()
    assert (sharding.is_replicated, sharding.is_tile_maximal, sharding.uses_device(0), sharding.uses_device(65535)) == (
        True,
    ) * 4
    sharding.validate(parse_shape("u32[4]"), 2)
    with pytest.raises(HloError):
        sharding.unique_device()


def test_on_one_device():
    sharding = Sharding.on_device(5)
    assert (sharding.is_replicated, sharding.is_tile_maximal, sharding.uses_device(0), sharding.uses_device(5)) == (
        False,
        True,
        False,
        True,
    )
    assert (sharding.unique_device(), sharding == Sharding.replicated()) == (5, False)
    sharding.validate(parse_shape("u32[4]"), 6)
    with pytest.raises(HloError, match="out of range"):
        sharding.validate(parse_shape("u32[4]"), 5)


@pytest.mark.parametrize(
    ("shape", "ids", "devices", "with_tile", "today"),
    [
        ("f32[4,6]", [0, 0, 2, 3], 4, "more than once", "more than once"),
        ("u32[4,6]", [0, 1, 2, 3], 2, "out of range", "out of range"),
        ("f32[2,2]", [0, 1, 2, 3], 4, "does not fit", None),
        ("f32[6,3]", [0, 1, 2, 3], 4, "grid of", None),
        ("f32[3,5]", [0, 3, 2, 1], 5, None, "there are 5"),
    ],
)
def test_validation_with_and_without_a_tile_shape(shape, ids, devices, with_tile, today):
    for tile, fault in ((TILE, with_tile), (None, today)):
        with pytest.raises(HloError, match=fault) if fault else nullcontext():
            Sharding.tiled([2, 2], ids, tile_shape=tile).validate(parse_shape(shape), devices)


def test_tiles():
    sharding, shape = Sharding.tiled([2, 2], [0, 3, 2, 1], tile_shape=TILE), parse_shape("f32[3,5]")
    assert [sharding.device_for_tile(index) for index in ([0, 0], [0, 1], [1, 0], [1, 1])] == [0, 3, 2, 1]
    assert [sharding.tile(shape, device).offset for device in (0, 3, 2, 1)] == [(0, 0), (0, 3), (2, 0), (2, 3)]
    assert (sharding.tile(shape, 1).limit, sharding.tile_for_device(3)) == ((3, 5), (0, 1))
    with pytest.raises(HloError):
        sharding.unique_device()
    assert [tile.dims for tile in Sharding.tiled([4]).tiles(parse_shape("f32[5]"), 4)] == [(2,), (2,), (1,), (0,)]


@pytest.mark.parametrize(
    ("first", "second", "is_equal"),
    [
        ("{replicated}", "{devices=[1,4]<=[4] last_tile_dim_replicate}", True),
        ("{maximal device=1}", "{maximal_mesh[device_id=1]}", True),
        ("{maximal device=1}", "{maximal device=2}", False),
        ("{devices=[2,2]<=[2,2]T(1,0)}", '{devices=[2,2]0,2,1,3 metadata={op_name="x"}}', True),
        ("{devices=[2,2]0,2,1,3}", "{mesh['a'=2,'b'=2], [{'b'}, {'a'}]}", True),
        ("{devices=[2,2]1,0,3,2 last_tile_dim_replicate}", "{devices=[2,2]<=[4] last_tile_dims={replicated}}", True),
        ("{u32[2,3] devices=[2,2]0,3,2,1}", "{u32[2,3] devices=[2,2]0,3,2,1}", True),
        ("{u32[2,3] devices=[2,2]0,3,2,1}", "{u32[2,3] devices=[2,2]0,3,1,2}", False),
        ("{devices=[4,1]<=[4]}", "{devices=[4]<=[4]}", False),
        ("{{replicated}}", "{replicated}", False),
    ],
)
def test_equality_and_hash_ignore_spelling(first, second, is_equal):
    assert len({parse_sharding(first), parse_sharding(second)}) == 2 - is_equal
    assert parse_sharding(str(parse_sharding(second))) == parse_sharding(second)


def test_attaching_gives_a_new_module_that_prints():
    module = module_of("x = f32[4,8] parameter(0), sharding={replicated}  ROOT y = f32[4,8] negate(x)")
    sharding = Sharding.on_mesh({"data": 2, "model": 2}, None, "model")
    changed = inspector.with_sharding(inspector.with_sharding(module, "y", sharding), "x", None)
    assert [inst.sharding for inst in inspector.parse(inspector.to_text(changed)).entry.instructions] == [
        None,
        sharding,
    ]
    assert module.entry.root.sharding is None
    with pytest.raises(HloError, match="tiles 1 dimension"):
        inspector.with_sharding(module, "y", Sharding.tiled([2]))


def test_the_view_works_at_rank_four_with_mesh_names(cli):
    out = cli("shardings", DATA / "convnet-before.hlo", "--instruction", "x.1").out
    assert all(
        words in out for words in ("P(None, 'data', 'model', None)", "model=3 [48:64]", "[0:2, 32:64, 48:64, 0:8]")
    )
    assert "empty, padded to 80 B" in cli("shardings", sample("shardings"), "--instruction", "uneven").out
    assert "also on 2" in cli("shardings", sample("shardings"), "--instruction", "in_pairs").out


@pytest.mark.parametrize(("flags", "limit"), [([], [512, 1024]), (["--shapes", "global"], [256, 256])])
def test_shapes_after_partitioning_are_one_devices(cli, flags, limit):
    (array,) = cli("shardings", sample("train_step"), "--instruction", "weights", "--format", "json", *flags).data[
        "shardings"
    ]
    assert (array["tiles"][5]["device"], array["tiles"][5]["limit"]) == (5, limit)


def test_all_that_one_device_holds(cli):
    held = [cli("shardings", sample("shardings"), "--device", n, "--format", "json").data["shardings"] for n in (0, 3)]
    assert ["on_one" in [array["instruction"] for array in arrays] for arrays in held] == [False, True]
    assert cli("shardings", sample("shardings"), "--device", 4).status == 2
